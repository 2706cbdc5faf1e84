#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "base/files.h"
#include "formats/tensors.h"

namespace swav::model {

// The hub's names for a weight file, the preferred one first.
constexpr std::array hub_files = {"model.safetensors", "pytorch_model.bin"};

bool is_hub_file(const fs::path& file);

// What timm and transformers keep beside a weight file: config.json and preprocessor_config.json.
// Either may be absent.
class Card {
 public:
  Card();  // an empty one

  // Throws InputError if one is there but is no JSON object.
  explicit Card(const fs::path& weight_file);
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;
  ~Card();

  // From config.json.
  std::optional<double> number(const std::string& key) const;

  // Throws InputError if config.json gives a key another value: the tensors would fit, but mean
  // something else. The values are text, `true` or `false`.
  void require(const std::map<std::string, std::string>& usual) const;

  // Whichever it tells of `mean`, `std`, `image_size` and `resize`, as YAML.
  formats::Metadata preprocessing() const;

  // Of a classifier's outputs, in order; none unless config.json names all `count` of them.
  std::vector<std::string> classes(int64_t count) const;

 private:
  std::optional<fs::path> folder_;
  std::unique_ptr<nlohmann::json> config_;
};

}  // namespace swav::model
