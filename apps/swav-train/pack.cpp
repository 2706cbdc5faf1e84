#include "dataset/pack.h"

#include <memory>

#include "apps/swav-train/commands.h"
#include "base/counter.h"
#include "base/log.h"
#include "base/text.h"
#include "dataset/survey.h"

namespace swav::app {
namespace {

struct PackArguments {
  std::string images;
  std::string output;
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

void pack(const PackArguments& arguments) {
  const dataset::ImageSet images = open_with_any_labels(arguments.images);
  for (const std::string& note : images.notes()) log::warn("{}", note);
  dataset::require_readable(images.read_as(dataset::lenient_reading()));
  const dataset::Packed packed =
      dataset::pack(images, arguments.output, static_cast<int64_t>(arguments.shard_mb * 1e6),
                    Counter("packing", images.size()).listener());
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
  const auto arguments = std::make_shared<PackArguments>();
  CLI::App& command =
      *app.add_subcommand("pack", "Copy images into tar shards, which suit cluster file systems");
  command.add_option("IMAGES", arguments->images, "A folder, a table, shards, a glob or one image")
      ->required();
  command.add_option("-o,--output", arguments->output, "A new or empty folder")->required();
  command.add_option("--shard-mb", arguments->shard_mb, "Megabytes in each shard")
      ->check(CLI::Range(0.001, 1e6))
      ->capture_default_str();
  command.callback([arguments] { pack(*arguments); });
}

}  // namespace swav::app
