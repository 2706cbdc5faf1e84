#include "dataset/pack.h"

#include "apps/swav-train/commands.h"
#include "base/counter.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"
#include "dataset/survey.h"

namespace swav::app {
namespace {

struct PackArguments {
  std::string images;
  std::string output;
  std::optional<fs::path> targets;
  bool has_targets = true;
  double shard_mb = 1000;
};

// Labels come along only if every image has one, so that the shards hold the same set.
dataset::ImageSet open_with_any_labels(const fs::path& source) {
  dataset::ImageSet images = dataset::ImageSet::open(source);
  try {
    dataset::ImageSet labelled = dataset::ImageSet::open_labelled(source);
    if (labelled.size() == images.size()) return labelled;
    log::info("packing no labels, since {} of the images have none",
              images.size() - labelled.size());
  } catch (const InputError& error) {
    log::info("packing no labels, since {}", error.what());
  }
  return images;
}

// Annotations that happen to lie beside the images, and match none of them, are ignored.
dataset::PackedTargets find_targets(const PackArguments& arguments) {
  const auto images =
      dataset::ImageSet::open(arguments.images).whole_files().read_as(dataset::lenient_reading());
  const std::optional<fs::path>& given = arguments.targets;
  const bool are_boxes =
      given && (!dataset::storage::is_folder(*given) || !dataset::box_files_below(*given).empty());
  dataset::PackedTargets found;
  const auto attempt = [&](std::string_view kind, const std::function<void()>& open) {
    try {
      open();
      log::info("packing their {} too", kind);
    } catch (const dataset::NothingPairs& error) {
      if (given) throw;
      log::info("packing no {}, since {}", kind, error.what());
    }
  };
  if (given ? are_boxes : dataset::has_boxes_beside(images))
    attempt("boxes",
            [&] { found.boxes = dataset::Boxes::open(images, given, {.keeps_outlines = true}); });
  if (given ? !are_boxes : dataset::MaskFiles::are_beside(images))
    attempt("masks", [&] { found.masks = dataset::MaskFiles::find_whole(images, given); });
  return found;
}

void refuse_masks_as_images(const dataset::ImageSet& images) {
  const std::vector<std::string>& classes = images.classes();
  const auto own = std::ranges::find_if(classes, [](const std::string& name) {
    return lowercase(name).ends_with("images") || lowercase(name).starts_with("img");
  });
  const auto masks = std::ranges::find_if(classes, dataset::names_masks);
  if (own == classes.end() || masks == classes.end()) return;
  throw InputError("{} would be packed as images; name {}, whose masks are then packed with it",
                   (images.source() / *masks).string(), (images.source() / *own).string());
}

void pack(const PackArguments& arguments) {
  const dataset::ImageSet sliced = open_with_any_labels(arguments.images);
  const dataset::ImageSet images = sliced.whole_files();
  if (images.listing().names_slices)
    throw InputError("{} names single slices, but shards hold whole files; list the volumes",
                     arguments.images);
  if (!images.listing().origins.empty())
    log::warn(
        "DICOM and NIfTI files are packed as they are, with any patient data in their headers");
  refuse_masks_as_images(images);
  const dataset::PackedTargets targets =
      arguments.has_targets ? find_targets(arguments) : dataset::PackedTargets();
  for (const std::string& note : images.notes()) log::warn("{}", note);
  dataset::require_readable(sliced.read_as(dataset::lenient_reading()));
  const dataset::Packed packed =
      dataset::pack(images, arguments.output, static_cast<int64_t>(arguments.shard_mb * 1e6),
                    Counter("packing", images.size()).listener(), targets);
  for (const auto& [image, reason] : packed.unreadable) {
    log::warn("cannot read {}: {}; it is packed as an empty file", images.name(image), reason);
  }
  fmt::print("Packed {} {} into {}, {:.1f} MB\n", count_of(images.size(), "image"),
             images.classes().empty() ? "without labels"
                                      : "with " + count_of(std::ssize(images.classes()), "label"),
             count_of(packed.shards, "shard"), static_cast<double>(packed.bytes) / 1e6);
}

}  // namespace

void add_pack(CLI::App& app) {
  auto [command, arguments] = add_command<PackArguments>(
      app, "pack", "Copy images into tar shards, which suit cluster file systems", pack);
  add_images(command, arguments.images);
  command.add_option("-o,--output", arguments.output, "A new or empty folder")->required();
  CLI::Option* targets = command.add_option(
      "--targets", arguments.targets, "Their masks or box files; by default those beside them");
  command.add_flag("!--no-targets", arguments.has_targets, "Pack no masks or boxes")
      ->excludes(targets);
  add_number(command, "--shard-mb", arguments.shard_mb, 0.001, 1e6, "Megabytes in each shard");
}

}  // namespace swav::app
