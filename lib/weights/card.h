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

namespace swav::weights {

// The hub's names for a weight file, the preferred one first.
constexpr std::array hub_files = {"model.safetensors", "pytorch_model.bin"};

// What a family computes, in the words of the config.json of timm and of transformers.
struct Implemented {
  std::string timm_names;                // a regular expression for `architecture`
  std::vector<std::string> model_types;  // transformers'
  // The keys that change what the same tensors compute, each with its one value here, as text.
  std::map<std::string, std::string> fixed;
  // timm's `model_args` that may have any value, since the tensors tell it or it is read.
  std::vector<std::string> arguments;
};

// What timm and transformers keep beside a weight file: config.json and preprocessor_config.json.
// Either may be absent.
class Card {
 public:
  Card();  // an empty one

  // Throws InputError unless it describes a model of `family`. Beside a file without one of the
  // hub's names, a config.json that is of no such model is taken to be for something else.
  Card(const fs::path& weight_file, const Implemented& family);
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;
  ~Card();

  // From config.json, or its `model_args` or `vision_config`.
  std::optional<double> number(const std::string& key) const;
  std::string text(const std::string& key) const;  // empty if it is absent

  // Whichever it tells of `mean`, `std`, `image_size` and `resize`, as YAML. Throws InputError for
  // preprocessing that is not implemented.
  formats::Metadata preprocessing() const;

  // Of a classifier's outputs, in order; none unless config.json names all `count` of them.
  std::vector<std::string> classes(int64_t count) const;

 private:
  void require(const Implemented& family) const;

  std::optional<fs::path> folder_;
  std::unique_ptr<nlohmann::json> config_;
};

}  // namespace swav::weights
