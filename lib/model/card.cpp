#include "model/card.h"

#include <algorithm>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace swav::model {
namespace {

using nlohmann::json;

constexpr uint64_t most_card_bytes = 16 << 20;  // The names of 21,000 classes take 2 MB.
constexpr int most_card_depth = 32;

json read_object(const fs::path& path) {
  if (std::error_code absent; !fs::is_regular_file(path, absent)) return json::object();
  const auto is_shallow = [](int depth, json::parse_event_t, json&) {
    return depth < most_card_depth;
  };
  json object = json::parse(read_file(path, most_card_bytes), is_shallow, false);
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

void copy_levels(const json& object, const char* from, const char* to, formats::Metadata& facts) {
  if (!object.contains(from)) return;
  const json& given = object.at(from);
  const json levels = given.is_number() ? json{given, given, given} : given;
  if (levels.is_array() && std::ranges::all_of(levels, &json::is_number))
    facts[to] = fmt::format("[{}]", fmt::join(levels.get<std::vector<double>>(), ", "));
}

void set_view(double size, double resize, formats::Metadata& facts) {
  facts["image_size"] = fmt::to_string(std::floor(size));
  facts["resize"] = fmt::to_string(std::floor(std::max(size, resize)));
}

formats::Metadata timm_preprocessing(const json& given) {
  formats::Metadata facts;
  copy_levels(given, "mean", "mean", facts);
  copy_levels(given, "std", "std", facts);
  if (const auto size = number_at(given, {"/input_size/1"}))
    set_view(*size, *size / number_at(given, {"/crop_pct"}).value_or(1), facts);
  return facts;
}

formats::Metadata transformers_preprocessing(const json& given) {
  const auto is_off = [&](const char* key) {
    return given.contains(key) && given.at(key) == false;
  };
  formats::Metadata facts;
  copy_levels(given, "image_mean", "mean", facts);
  copy_levels(given, "image_std", "std", facts);
  if (is_off("do_normalize")) facts = {{"mean", "[0, 0, 0]"}, {"std", "[1, 1, 1]"}};
  const auto size = number_at(given, {"/size", "/size/shortest_edge", "/size/height"});
  if (!size) return facts;
  const auto crop = number_at(given, {"/crop_size", "/crop_size/height"});
  if (crop && !is_off("do_center_crop")) {
    set_view(*crop, *size, facts);
  } else {
    set_view(*size, *size / number_at(given, {"/crop_pct"}).value_or(1), facts);
  }
  return facts;
}

}  // namespace

bool is_hub_file(const fs::path& file) {
  return std::ranges::count(hub_files, file.filename()) > 0;
}

Card::Card() : config_(std::make_unique<json>(json::object())) {}

Card::Card(const fs::path& weight_file)
    : folder_(weight_file.parent_path()),
      config_(std::make_unique<json>(read_object(*folder_ / "config.json"))) {}

Card::~Card() = default;

std::optional<double> Card::number(const std::string& key) const {
  return number_at(*config_, {('/' + key).c_str()});
}

void Card::require(const std::map<std::string, std::string>& usual) const {
  for (const auto& [key, value] : usual) {
    if (!config_->contains(key)) continue;
    const json& given = config_->at(key);
    if ((given.is_string() ? given.get<std::string>() : given.dump()) == value) continue;
    throw InputError("{} changes {}, so its features would be wrong here; use a model with {}",
                     (*folder_ / "config.json").string(), key, value);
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
  return transformers_preprocessing(read_object(*folder_ / "preprocessor_config.json"));
}

}  // namespace swav::model
