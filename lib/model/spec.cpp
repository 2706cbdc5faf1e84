#include "model/spec.h"

#include <algorithm>

#include "config/layers.h"
#include "config/reader.h"

namespace swav::model {
namespace {

bool is_of_reading(std::string_view key) {
  return std::ranges::count(image::Reading::band_keys, key) +
             std::ranges::count(image::Reading::tile_keys, key) >
         0;
}

void lay_over(config::Node& node, const Facts& facts, const std::string& place) {
  for (const auto& [key, yaml] : facts) {
    std::string section = "model.";
    if (key == "mean" || key == "std") section = "augment.";
    if (key == "image_size" || key == "resize" || key == "stretch") section = "";
    if (is_of_reading(key)) section = "data.";
    config::set_value(node, section + key, yaml, place);
  }
}

void read_spec(config::Section root, Spec& spec) {
  spec.options.read(root.section("model"));
  root.section("augment").read("mean", spec.mean, "", config::between(0, 1));
  root.section("augment").read("std", spec.deviation, "", config::above(0));
  root.read("image_size", spec.view.size, "", config::between(1, 4096));
  spec.view = evaluation_view(spec.view.size);
  root.read("resize", spec.view.resize, "", config::between(spec.view.size, 8192));
  root.read("stretch", spec.view.is_stretched, "");
  if (spec.view.is_stretched) spec.view.resize = spec.view.size;
  spec.reading.read(root.section("data"));
}

Spec resolve_spec(config::Node node, const Overrides& overrides) {
  // The size that a picture is cut from goes with the size that is cut.
  if (overrides.contains("image_size"))
    std::erase_if(node.children, [](const config::Node& child) { return child.key == "resize"; });
  lay_over(node, overrides, "the command line");
  config::Reader reader(std::move(node));
  Spec spec;
  read_spec(reader.root(), spec);
  spec.config = reader.finish();
  return spec;
}

}  // namespace

formats::Metadata Spec::metadata() const {
  formats::Metadata facts = {{"arch", options.arch},
                             {"image_size", std::to_string(view.size)},
                             {"mean", config.value("augment.mean")},
                             {"std", config.value("augment.std")}};
  for (const std::string& key : options.family->keys) facts[key] = config.value("model." + key);
  if (view.is_stretched) facts["stretch"] = "true";
  const auto add = [&](const auto& keys) {
    for (const char* key : keys) facts[key] = config.value(fmt::format("data.{}", key));
  };
  if (!reading.is_rgb()) add(image::Reading::band_keys);
  if (reading.tile > 0) add(image::Reading::tile_keys);
  return facts;
}

std::vector<double> Spec::input_mean() const {
  return reading.is_rgb() ? std::vector(mean.begin(), mean.end()) : reading.mean;
}

std::vector<double> Spec::input_deviation() const {
  return reading.is_rgb() ? std::vector(deviation.begin(), deviation.end()) : reading.deviation;
}

image::CenterCrop evaluation_view(int size) {
  return {.size = size, .resize = size <= 112 ? size : size * 256 / 224};
}

Facts projection_facts(const Weights& weights) {
  for (const std::string layer : {"", "3.", "2."}) {
    const int64_t outputs = weights.extent("projection_head." + layer + "weight", 2, 0);
    if (outputs == 0) continue;
    return {{"hidden_dim", std::to_string(weights.extent("projection_head.0.weight", 2, 0))},
            {"feature_dim", std::to_string(outputs)},
            {"head_batch_norm", layer == "2." ? "false" : "true"}};
  }
  return {};
}

Spec spec_of(const Weights& weights, const Overrides& overrides) {
  Facts facts = weights.family->recognise(weights, overrides);
  facts.merge(projection_facts(weights));
  for (const char* key : {"mean", "std", "image_size", "resize", "stretch"}) {
    if (weights.metadata.contains(key)) facts[key] = weights.metadata.at(key);
  }
  for (const auto& [key, yaml] : weights.metadata) {
    const bool is_ours = weights.config || weights.metadata.contains("weights_version");
    if (is_ours && is_of_reading(key)) facts[key] = yaml;
  }
  config::Node node;
  lay_over(node, facts, weights.file.string());
  return resolve_spec(std::move(node), overrides);
}

Spec parse_spec(const std::string& yaml, const Overrides& overrides) {
  return resolve_spec(config::parse_yaml(yaml, "a checkpoint's metadata"), overrides);
}

}  // namespace swav::model
