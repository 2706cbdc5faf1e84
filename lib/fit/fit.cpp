#include "fit/fit.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/listing.h"
#include "device/feed.h"
#include "embed/embed.h"
#include "eval/few_shot.h"
#include "eval/metrics/confusion.h"
#include "eval/overlap.h"
#include "formats/tensors.h"
#include "outputs/outputs.h"

namespace swav::commands {
namespace {

constexpr size_t weakest_shown = 3;

struct CrossValidation {
  eval::Confusion confusion;                    // of the images that were held out
  std::vector<eval::Confusion::Class> weakest;  // the classes that were, the weakest first
  int64_t images;
  int64_t groups;  // among those held out

  static CrossValidation of(const std::vector<std::string>& names, std::span<const int64_t> labels,
                            std::span<const int64_t> guesses, std::span<const int64_t> groups) {
    std::vector<eval::Outcome> outcomes;
    std::set<int64_t> held_out;
    for (int64_t row = 0; row < std::ssize(labels); ++row) {
      if (guesses[row] < 0) continue;
      outcomes.push_back({row, labels[row], guesses[row]});
      held_out.insert(groups[row]);
    }
    CrossValidation made{{names, outcomes}, {}, std::ssize(labels), std::ssize(held_out)};
    dataset::NameSample lone;
    for (const eval::Confusion::Class& own : made.confusion.classes()) {
      if (own.images > 0) {
        made.weakest.push_back(own);
      } else {
        lone.add(own.name);
      }
    }
    if (lone.count() > 0 && !outcomes.empty()) {
      log::warn(
          "classes with one image, or one group of them, are learned but cannot be checked: {}; "
          "label a few more",
          lone.text());
    }
    std::ranges::stable_sort(made.weakest, {}, &eval::Confusion::Class::recall);
    return made;
  }

  // Wilson's, for 95%. The images of a group are not independent, so it counts as one.
  std::array<double, 2> interval() const {
    constexpr double z = 1.96;
    const double share = confusion.top1() / 100;
    const double total = groups + z * z;
    const double middle = (share * groups + z * z / 2) / total;
    const double spread = z / total * std::sqrt(groups * share * (1 - share) + z * z / 4);
    return {100 * (middle - spread), 100 * (middle + spread)};
  }

  std::string table() const {
    if (weakest.empty())
      return "expected accuracy: unknown, since that takes two classes with two unrelated images "
             "each\n";
    std::string text = fmt::format(
        "expected accuracy: {:.1f}% (likely {:.0f}% to {:.0f}%), by cross-validation on {}{}\n",
        confusion.top1(), std::abs(interval()[0]), interval()[1],
        count_of(confusion.images(), "image"),
        groups < confusion.images() ? " in " + count_of(groups, "group") : "");
    text +=
        confusion.top1() == 100 ? "weakest classes: none had a mistake\n" : "weakest classes:\n";
    for (const auto& own : std::span(weakest).first(std::min(weakest_shown, weakest.size()))) {
      if (own.right < own.images)
        text += fmt::format("  {}: {} of {} right\n", printable(own.name), own.right, own.images);
    }
    return text + confusion.table();
  }

  std::string json(double penalty) const {
    Json fields = {{"expected_top1", nullptr},  {"expected_top1_interval", nullptr},
                   {"train_images", images},    {"held_out_images", confusion.images()},
                   {"held_out_groups", groups}, {"penalty", penalty},
                   {"weakest", Json::array()}};
    if (weakest.empty()) return json_text(fields) + '\n';
    fields.update({{"expected_top1", confusion.top1()}, {"expected_top1_interval", interval()}});
    for (const eval::Confusion::Class& own : weakest)
      fields["weakest"].push_back(
          {{"class", own.name}, {"right", own.right}, {"images", own.images}});
    fields.update(confusion.json());
    return json_text(fields) + '\n';
  }
};

// Without the classes whose images are all broken.
std::vector<std::string> renumber_present(const dataset::ImageSet& images,
                                          std::vector<int64_t>& labels) {
  std::vector<int64_t> numbers(images.classes().size());
  for (const int64_t label : labels) numbers[label] = 1;
  std::vector<std::string> names;
  for (size_t label = 0; label < numbers.size(); ++label) {
    if (std::exchange(numbers[label], std::ssize(names)) != 0) {
      names.push_back(images.classes()[label]);
    } else {
      log::warn("leaving out the class {}, which has no readable image", images.classes()[label]);
    }
  }
  for (int64_t& label : labels) label = numbers[label];
  return names;
}

void require_classes(const std::vector<std::string>& classes, const fs::path& labelled) {
  if (classes.size() >= 2) return;
  throw InputError(
      "{} has the one class `{}`; give it a folder for each class, or a `path,label` list",
      labelled.string(), excerpt(classes.at(0)));
}

void check_name(const fs::path& file) {
  const std::string extension = lowercase(file.extension().string());
  if (std::error_code absent; file.filename().empty() || fs::is_directory(file, absent))
    throw InputError("{} is a folder; name a file, such as classifier.safetensors", file.string());
  if (extension == ".onnx" || extension == ".pth" || extension == ".pt") {
    throw InputError(
        "fit writes a .safetensors file, which can name the classes; `swav-train export` "
        "then makes {} from it",
        file.string());
  }
}

}  // namespace

std::string fit(const FitRequest& request, const eval::Extractor& extractor) {
  const fs::path& labelled = request.labelled;
  const fs::path& file = request.file;
  check_name(file);
  const dist::World& world = extractor.world;
  const dataset::ImageSet images =
      dataset::ImageSet::open_partly_labelled(labelled).read_as(extractor.model.spec.reading);
  check_images(images, world);
  require_classes(images.classes(), labelled);
  std::optional<OutputFile> output;
  world.on_lead([&] { output.emplace(file, std::vector{extractor.model.file, labelled}); });
  const eval::FeatureBatch all = extractor.collect_on_lead(images);

  std::string text;
  world.on_lead([&] {
    std::vector<int64_t> labels = all.images;
    for (int64_t& image : labels) image = images.label(image);
    std::vector<int64_t> files = all.images;
    for (int64_t& image : files) image = images.entry(image);
    if (std::ranges::adjacent_find(files) != files.end())
      log::info("each tile counts as an image; --tile 0 keeps the files whole");
    const dataset::ImageSet readable = images.subset(all.images);
    const std::vector<int64_t> groups = eval::find_groups({readable}, all.features).firsts;
    const std::vector<std::string> classes = renumber_present(images, labels);
    require_classes(classes, labelled);
    const at::Device device = extractor.hardware.device;
    const eval::FittedClassifier fitted = eval::fit_classifier(
        {all.features.to(device), device::upload(labels, device)}, std::ssize(classes), groups);

    formats::Tensors tensors = extractor.model.backbone_tensors();
    tensors.insert({{"fc.weight", fitted.weight}, {"fc.bias", fitted.bias}});
    formats::Metadata metadata = extractor.model.backbone_metadata();
    weights::keys::classes.set(metadata, classes);
    metadata["value_range"] = fmt::to_string(images.reading().decoding.value_range);
    weights::keys::training_record.set(metadata, eval::record_of(readable));
    weights::write_weights(file, tensors, metadata);
    log::info("wrote {}: {} classes from {}, with a penalty of {:g}", file.string(), classes.size(),
              count_of(std::ssize(labels), "image"), fitted.penalty);
    const auto validation = CrossValidation::of(classes, labels, fitted.guesses, groups);
    text = request.json ? validation.json(fitted.penalty) : validation.table();
  });
  return text;
}

}  // namespace swav::commands
