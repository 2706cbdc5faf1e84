#include "model/spec.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/text.h"
#include "config/layers.h"
#include "config/reader.h"

namespace swav::model {
namespace {

// Whether a stored key is of that section of a config.
bool is_of(std::string_view section, std::string_view key) {
  static const std::vector<std::string> all = stored_config_keys();
  return std::ranges::count(all, config::join_key(section, key)) > 0;
}

void remove_key(config::Node& node, std::string_view key) {
  std::erase_if(node.children, [&](const config::Node& child) { return child.key == key; });
}

void lay_over(config::Node& node, const KeyValues& values, const std::string& place) {
  for (const auto& [key, yaml] : values) {
    std::string section = "model.";
    if (is_of("augment", key)) section = "augment.";
    if (key == "image_size" || key == "resize") section = "";
    if (is_of("data", key)) section = "data.";
    config::set_value(node, section + key, yaml, place);
  }
}

void read_spec(config::Section root, Spec& spec) {
  spec.options.read(root.section("model"));
  root.section("augment").read("mean", spec.mean, "", config::between(0, 1));
  root.section("augment").read("std", spec.stddev, "", config::above(0));
  root.read("image_size", spec.view.size, "", config::between(1, 4096));
  image::read(root.section("data"), spec.view.kind);
  spec.view = image::View::of(spec.view.kind, spec.view.size);
  root.read("resize", spec.view.resize, "", config::between(spec.view.size, 8192));
  if (spec.view.is_whole()) spec.view.resize = spec.view.size;
  spec.reading.read(root.section("data"));
}

// Weights without a `view` saw the center, unless they have `stretch`.
void add_unrecorded(config::Node& node, bool is_stretched, const std::string& place) {
  lay_over(node, unrecorded_preprocessing, place);
  if (!is_stretched) return;
  lay_over(node, {{"view", "whole"}}, place);
  remove_key(node, "resize");
}

Spec resolve_spec(config::Node node, Overrides overrides) {
  // The size that a picture is cut from goes with the size that is cut.
  if (overrides.contains("image_size")) remove_key(node, "resize");
  if (overrides.contains("resize") &&
      lowercase(overrides.try_emplace("view", "center").first->second) == "whole")
    throw InputError("--resize is for a center crop; leave it out, or leave out --view whole");
  lay_over(node, overrides, "the command line");
  config::Reader reader(std::move(node));
  Spec spec;
  read_spec(reader.root(), spec);
  spec.config = reader.finish();
  spec.is_size_chosen = overrides.contains("image_size");
  return spec;
}

}  // namespace

formats::Metadata Spec::metadata() const {
  formats::Metadata values = {{"arch", options.arch},
                              {"mean", config.value("augment.mean")},
                              {"std", config.value("augment.std")}};
  weights::keys::image_size.set(values, view.size);
  for (const std::string& key : options.family->keys) values[key] = config.value("model." + key);
  values.merge(input_metadata());
  const auto add = [&](const auto& keys) {
    for (const char* key : keys) values[key] = config.value(fmt::format("data.{}", key));
  };
  if (!reading.is_rgb()) add(image::Reading::band_keys);
  if (reading.tile > 0) add(image::Reading::tile_keys);
  return values;
}

formats::Metadata Spec::input_metadata() const {
  formats::Metadata values;
  for (const char* key : image::Reading::decoding_keys)
    values[key] = config.value(fmt::format("data.{}", key));
  // A task, or a set's own images, may have changed these.
  values["view"] = view.is_whole() ? "whole" : "center";
  values["value_range"] = fmt::to_string(reading.decoding.value_range);
  return values;
}

std::vector<std::string> stored_config_keys() {
  std::vector<std::string> all = {"augment.mean", "augment.std", "data.view"};
  const auto add = [&](std::string_view section, const auto& keys) {
    for (const auto& key : keys) all.push_back(config::join_key(section, key));
  };
  add("data", image::Reading::decoding_keys);
  add("data", image::Reading::band_keys);
  add("data", image::Reading::tile_keys);
  all.emplace_back("model.arch");
  for (const Family& family : families()) add("model", family.keys);
  return all;
}

KeyValues projection_keys(const weights::Weights& weights) {
  for (const std::string layer : {"", "3.", "2."}) {
    const int64_t outputs = weights.extent("projection_head." + layer + "weight", 2, 0);
    if (outputs == 0) continue;
    return {{"hidden_dim", std::to_string(weights.extent("projection_head.0.weight", 2, 0))},
            {"feature_dim", std::to_string(outputs)},
            {"head_batch_norm", layer == "2." ? "false" : "true"}};
  }
  return {};
}

Spec spec_of(const weights::Weights& weights, const Overrides& overrides) {
  KeyValues values = family_of(weights).recognise(weights, overrides);
  values.merge(projection_keys(weights));
  for (const char* key : {"mean", "std", "image_size", "resize"}) {
    if (weights.metadata.contains(key)) values[key] = weights.metadata.at(key);
  }
  const formats::Metadata& stored = weights.metadata;
  const bool is_ours = weights.is_ours();
  for (const auto& [key, yaml] : stored) {
    if (is_ours && is_of("data", key)) values[key] = yaml;
  }
  config::Node node;
  lay_over(node, values, weights.file.string());
  if (is_ours && !stored.contains("view"))
    add_unrecorded(node, weights::keys::stretch.in(stored).has_value(), weights.file.string());
  return resolve_spec(std::move(node), overrides);
}

Spec parse_spec(const std::string& yaml, const Overrides& overrides) {
  const std::string place = "a checkpoint's metadata";
  config::Node node = config::parse_yaml(yaml, place);
  if (const config::Node* stretch = node.value_at("stretch")) {
    add_unrecorded(node, stretch->text == "true", place);
    remove_key(node, "stretch");
  }
  return resolve_spec(std::move(node), overrides);
}

}  // namespace swav::model
