#include "weights/card.h"

#include <algorithm>
#include <regex>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/unicode.h"
#include "weights/metadata.h"

namespace swav::weights {
namespace {

using nlohmann::json;

constexpr uint64_t most_card_bytes = 16 << 20;  // The names of 21,000 classes take 2 MB.
constexpr int most_card_depth = 32;

json read_object(const fs::path& path) {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return json::object();
  const auto is_shallow = [](int depth, json::parse_event_t, json&) {
    return depth < most_card_depth;
  };
  json object =
      json::parse(decode_text(read_file(path, most_card_bytes), path.native()), is_shallow, false);
  if (!object.is_object())
    throw InputError("{} is no JSON object; download it again, or remove it", path.string());
  return object;
}

// The first of the places that holds a positive number.
std::optional<double> number_at(const json& object, std::initializer_list<const char*> places) {
  for (const char* place : places) {
    const json::json_pointer pointer(place);
    if (object.contains(pointer) && object.at(pointer).is_number() && object.at(pointer) > 0)
      return object.at(pointer).get<double>();
  }
  return std::nullopt;
}

void copy_levels(const json& object, const char* from, const char* to, formats::Metadata& metadata,
                 int power = 1) {
  if (!object.contains(from)) return;
  const json& given = object.at(from);
  const json levels = given.is_number() ? json{given, given, given} : given;
  if (!levels.is_array() || !std::ranges::all_of(levels, &json::is_number)) return;
  auto values = levels.get<std::vector<double>>();
  for (double& value : values) value = std::pow(value, power);
  metadata[to] = fmt::format("[{}]", fmt::join(values, ", "));
}

void set_view(double size, double resize, formats::Metadata& metadata) {
  keys::image_size.set(metadata, std::floor(size));
  keys::resize.set(metadata, std::floor(std::max(size, resize)));
}

formats::Metadata timm_preprocessing(const json& given) {
  formats::Metadata metadata;
  copy_levels(given, "mean", "mean", metadata);
  copy_levels(given, "std", "std", metadata);
  if (const auto size = number_at(given, {"/input_size/1"}))
    set_view(*size, *size / number_at(given, {"/crop_pct"}).value_or(1), metadata);
  return metadata;
}

formats::Metadata transformers_preprocessing(const fs::path& file) {
  const json given = read_object(file);
  const auto is_off = [&](const char* key) {
    return given.contains(key) && given.at(key) == false;
  };
  const bool flips_channels = given.value("do_flip_channel_order", json()) == true;
  if (flips_channels || is_off("do_rescale") || given.value("rescale_offset", json()) == true ||
      std::abs(255 * number_at(given, {"/rescale_factor"}).value_or(1.0 / 255) - 1) > 1e-4) {
    throw InputError(
        "{} sets {}, but only RGB that is divided by 255 is implemented; use another model",
        file.string(),
        flips_channels ? "do_flip_channel_order" : "do_rescale, rescale_factor or rescale_offset");
  }
  formats::Metadata metadata;
  copy_levels(given, "image_mean", "mean", metadata);
  // EfficientNet's processor divides twice.
  copy_levels(given, "image_std", "std", metadata,
              given.value("include_top", json()) == true ? 2 : 1);
  if (is_off("do_normalize")) metadata = {{"mean", "[0, 0, 0]"}, {"std", "[1, 1, 1]"}};
  const auto size = number_at(given, {"/size", "/size/shortest_edge", "/size/height"});
  if (!size) return metadata;
  const auto crop = number_at(given, {"/crop_size", "/crop_size/height"});
  if (crop && !is_off("do_center_crop")) {
    set_view(*crop, *size, metadata);
  } else {
    set_view(*size, *size / number_at(given, {"/crop_pct"}).value_or(1), metadata);
  }
  return metadata;
}

std::string text_of(const json& value) {
  if (value.is_number()) return fmt::format("{}", value.get<double>());
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// They take no part in what a backbone computes for an image.
bool is_inert(const std::string& argument) {
  return argument.ends_with("_rate") || argument == "num_classes" || argument == "in_chans" ||
         argument == "weight_init" || argument == "zero_init_last";
}

// Whether it may be for a variant of the family, by a word in its name.
bool is_akin(const std::string& name, const Implemented& family) {
  return (name.size() <= 256 && std::regex_match(name, std::regex(family.timm_names))) ||
         std::ranges::any_of(family.model_types, [&](const std::string& type) {
           return name.find(type) != std::string::npos;
         });
}

}  // namespace

Card::Card() : config_(std::make_unique<json>(json::object())) {}

Card::Card(const fs::path& weight_file, const Implemented& family) : Card() {
  const bool is_hub_file = std::ranges::count(hub_files, weight_file.filename()) > 0;
  try {
    *config_ = read_object(weight_file.parent_path() / "config.json");
  } catch (const InputError&) {
    if (is_hub_file) throw;
  }
  const std::string name = text(config_->contains("architecture") ? "architecture" : "model_type");
  if (!is_hub_file && !is_akin(name, family)) {
    *config_ = json::object();
    return;
  }
  folder_ = weight_file.parent_path();
  require(family);
}

Card::~Card() = default;

std::optional<double> Card::number(const std::string& key) const {
  return number_at(*config_, {("/model_args/" + key).c_str(), ('/' + key).c_str(),
                              ("/vision_config/" + key).c_str()});
}

std::string Card::text(const std::string& key) const {
  for (const std::string& place : {"/model_args/" + key, '/' + key, "/vision_config/" + key}) {
    const json::json_pointer pointer(place);
    if (config_->contains(pointer) && !config_->at(pointer).is_null())
      return text_of(config_->at(pointer));
  }
  return {};
}

void Card::require(const Implemented& family) const {
  const auto refuse = [&](std::string_view key, const std::string& remedy) {
    throw InputError(
        "{} has the {} `{}`, which is not implemented, so its features would be wrong here; {}",
        (*folder_ / "config.json").string(), key, excerpt(text(std::string(key))), remedy);
  };
  const std::string plain = "use one that `swav-train options` lists under model.arch";
  if (const std::string name = text("architecture"); !name.empty()) {
    if (name.size() > 256 || !std::regex_match(name, std::regex(family.timm_names)))
      refuse("architecture", plain);
  } else if (const std::string type = text("model_type"); !type.empty()) {
    if (std::ranges::count(family.model_types, type) == 0) refuse("model_type", plain);
  }
  for (const char* key : {"auto_map", "quantization_config"}) {
    if (!text(key).empty()) refuse(key, plain);
  }
  for (const auto& [key, value] : family.fixed) {
    if (!text(key).empty() && text(key) != value) refuse(key, "use a model with " + value);
  }
  const json arguments = config_->value("model_args", json::object());
  for (const auto& [key, value] : arguments.items()) {
    if (value.is_null() || is_inert(key) || family.fixed.contains(key) ||
        std::ranges::count(family.arguments, key) > 0)
      continue;
    throw InputError(
        "{} has `{}` in its model_args, which is not implemented, so its features would be wrong "
        "here; {}",
        (*folder_ / "config.json").string(), excerpt(key), plain);
  }
}

std::vector<std::string> Card::classes(int64_t count) const {
  std::vector<std::string> names;
  const char* key = config_->contains("id2label") ? "id2label" : "label_names";
  for (int64_t i = 0; i < count; ++i) {
    const json::json_pointer place(fmt::format("/{}/{}", key, i));
    if (!config_->contains(place) || !config_->at(place).is_string()) return {};
    names.push_back(config_->at(place));
  }
  return names;
}

formats::Metadata Card::preprocessing() const {
  if (!folder_) return {};
  if (config_->contains("pretrained_cfg")) return timm_preprocessing(config_->at("pretrained_cfg"));
  if (config_->contains("input_size")) return timm_preprocessing(*config_);  // its older layout
  return transformers_preprocessing(*folder_ / "preprocessor_config.json");
}

}  // namespace swav::weights
