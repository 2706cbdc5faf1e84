#include "features/description.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/log.h"
#include "config/layers.h"
#include "config/reader.h"
#include "eval/features.h"
#include "tasks/class_names.h"

namespace swav::features {
namespace {

using checkpoint::Weights;
using Facts = std::map<std::string, std::string>;  // YAML values by key

// 0 unless the tensor is there, with that many dimensions.
int64_t extent(const Weights& weights, std::string_view name, int64_t dimensions, int64_t dim) {
  const auto found = weights.tensors.find(name);
  const bool fits = found != weights.tensors.end() && found->second.dim() == dimensions;
  return fits ? found->second.size(dim) : 0;
}

std::string_view find_architecture(const Weights& weights) {
  std::array<int, 4> blocks{};
  for (int stage = 0; stage < 4; ++stage) {
    int& count = blocks.at(stage);
    while (weights.tensors.contains(fmt::format("layer{}.{}.conv1.weight", stage + 1, count)))
      ++count;
  }
  const bool bottleneck = weights.tensors.contains("layer1.0.conv3.weight");
  for (const model::Architecture& known : model::architectures()) {
    if (known.blocks == blocks && known.bottleneck == bottleneck) return known.name;
  }
  throw InputError(
      "{} has stages of {} blocks, like none of ResNet-10, 18, 34, 50, 101 and 152; check that the "
      "file is complete",
      weights.file.string(), fmt::join(blocks, ", "));
}

Facts backbone_facts(const Weights& weights) {
  const bool has_statistics = std::ranges::any_of(
      weights.tensors, [](const auto& named) { return named.first.ends_with("bn1.running_mean"); });
  return {{"arch", std::string(find_architecture(weights))},
          {"width", std::to_string(extent(weights, "conv1.weight", 4, 0))},
          {"stem", extent(weights, "conv1.weight", 4, 3) == 3 ? "small" : "imagenet"},
          {"norm", has_statistics ? "batch" : "group"}};
}

// Empty if there is no head.
Facts head_facts(const Weights& weights) {
  for (const std::string layer : {"", "3.", "2."}) {
    const int64_t outputs = extent(weights, "projection_head." + layer + "weight", 2, 0);
    if (outputs == 0) continue;
    return {{"hidden_dim", std::to_string(extent(weights, "projection_head.0.weight", 2, 0))},
            {"feature_dim", std::to_string(outputs)},
            {"head_batch_norm", layer == "2." ? "false" : "true"}};
  }
  return {};
}

std::optional<Classifier> find_classifier(const Weights& weights, bool has_head) {
  Classifier found;
  int64_t classes = extent(weights, "fc.weight", 2, 0);
  if (classes == 0 && has_head) {
    classes = extent(weights, "class_centres.weight", 2, 0);
    found.head.kind = tasks::HeadOptions::Kind::arcface;  // The margin plays no part in scoring.
  }
  if (classes == 0) return std::nullopt;
  const formats::Metadata& facts = weights.metadata;
  if (facts.contains("logit_scale"))
    found.head.scale = std::strtod(facts.at("logit_scale").c_str(), nullptr);
  if (facts.contains("classes")) found.classes = tasks::split_class_names(facts.at("classes"));
  found.has_names = std::ssize(found.classes) == classes;
  if (!found.has_names) {
    found.classes.resize(classes);
    for (int64_t i = 0; i < classes; ++i) found.classes[i] = std::to_string(i);
  }
  return found;
}

void lay_over(config::Node& node, const std::string& key, const std::string& yaml,
              const std::string& place) {
  const bool is_of_pictures =
      key == "image_size" || key == "resize" || key == "mean" || key == "std";
  config::set_value(node, is_of_pictures ? key : "model." + key, yaml, place);
}

void read(config::Section root, Description& description) {
  description.model.read(root.section("model"));
  root.read("mean", description.mean, "", config::between(0, 1));
  root.read("std", description.deviation, "", config::above(0));
  image::CenterCrop& view = description.view;
  root.read("image_size", view.size, "", config::between(1, 4096));
  view = eval::evaluation_view(view.size);
  root.read("resize", view.resize, "", config::between(view.size, 8192));
}

void warn_of_guesses(const Weights& weights, const Overrides& overrides, const Description& found) {
  const auto is_guessed = [&](const std::string& key) {
    return !weights.metadata.contains(key) && !overrides.contains(key);
  };
  if (found.model.stem == model::Stem::small && is_guessed("stem")) {
    log::warn("{} does not say whether a pool follows its 3x3 stem; if so, add --stem small_pool",
              weights.file.string());
  }
  if (found.model.norm == model::NormKind::group && is_guessed("norm") &&
      is_guessed("norm_groups")) {
    log::warn("{} has no running statistics, so it is taken for GroupNorm with --norm-groups {}",
              weights.file.string(), found.model.group_count());
  }
}

}  // namespace

Description describe(const Weights& weights, const Overrides& overrides) {
  Description description;
  Facts facts = head_facts(weights);
  description.has_head = !facts.empty();
  facts.merge(backbone_facts(weights));
  for (const char* key : {"stem", "norm", "norm_groups", "mean", "std", "image_size", "resize"}) {
    if (weights.metadata.contains(key)) facts[key] = weights.metadata.at(key);
  }
  config::Node node;
  for (const auto& [key, yaml] : facts) lay_over(node, key, yaml, weights.file.string());
  for (const auto& [key, yaml] : overrides) lay_over(node, key, yaml, "the command line");

  config::Reader reader(std::move(node));
  read(reader.root(), description);
  description.resolved = reader.finish();
  // DeepCluster-v2 has several sets, of which the first will do.
  for (const char* name : {"prototypes.weight", "prototypes.prototypes0.weight"}) {
    if (description.has_head && extent(weights, name, 2, 0) > 0 &&
        extent(weights, name, 2, 1) == description.model.feature_dim) {
      description.prototypes = name;
    }
  }
  description.classifier = find_classifier(weights, description.has_head);
  warn_of_guesses(weights, overrides, description);
  return description;
}

}  // namespace swav::features
