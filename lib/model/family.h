#pragma once

#include <functional>
#include <memory>

#include "base/registry.h"
#include "config/section.h"
#include "model/backbone.h"

namespace swav::model {

// YAML values by config key.
using KeyValues = std::map<std::string, std::string>;

using BackboneMaker = std::function<std::unique_ptr<Backbone>(const nn::Scope&, int channels)>;

// Architectures that share their code, their options and their tensors' names. Each file in
// backbones/ registers one, and all that other code needs to know of a family is here.
struct Family {
  std::string name;  // for messages, such as "ResNet"
  std::vector<std::string> architectures;
  std::vector<std::string> keys;         // its own in the section `model`; weights record them
  std::vector<std::string> unseen_keys;  // those that change what the same tensors compute
  std::string input_weight;              // [outputs, the image's channels, height, width]
  weights::Naming naming;

  BackboneMaker (*read)(config::Section section, const std::string& arch);

  // The `arch` and keys of weights that hold one. It warns of what it has to guess, unless
  // that is among `given`, and throws InputError if they are of none of its architectures.
  KeyValues (*recognise)(const weights::Weights& weights, const KeyValues& given);

  // Whether a config that names one of its architectures takes the keys that it leaves unset from a
  // local model.init, as any other config does. Otherwise they keep their defaults.
  bool follows_local_init = true;

  // The rest is for `init`.

  // Pretrained weights on the hub, by architecture.
  std::map<std::string, std::string> downloads;

  // Whether it needs AdamW and a tenth of the usual learning rate, as transformers do.
  bool needs_adamw = false;

  // The keys that suit training from scratch on crops of that size, if any depend on it.
  KeyValues (*keys_for_size)(int size) = nullptr;

  bool has_key(std::string_view key) const { return std::ranges::count(keys, key) > 0; }
};

inline const std::vector<Family>& families() { return Registry<Family>::all(); }

// That of the default architecture, if `arch` is empty. Null if there is no such architecture.
const Family* family_of(std::string_view arch);

inline const Family& family_of(const weights::Weights& weights) {
  return *Registry<Family>::find(weights.family);
}

// weights::read_backbone() for all the families.
weights::Weights read_weights(const fs::path& source);

}  // namespace swav::model
