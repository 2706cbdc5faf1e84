#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/section.h"
#include "model/pass.h"
#include "model/scope.h"
#include "model/weights.h"

namespace swav::model {

enum class Want { pooled, maps };

struct Features {
  at::Tensor pooled;  // float32 [images, features]
  // If they were wanted: channels-last [images, channels, height, width], the finest first.
  std::vector<at::Tensor> maps;
};

class Backbone {
 public:
  virtual ~Backbone() = default;

  // From channels-last [images, 3, height, width].
  virtual Features operator()(at::Tensor x, Pass& pass, Want want) const = 0;

  virtual int64_t features() const = 0;

  // The values that training keeps for the backward pass of one square image, at the least.
  virtual int64_t activations(int64_t size) const = 0;

  // Whether training computes statistics over the batch.
  virtual bool has_batch_norm() const { return false; }

  // The keys of `model` that suit training from scratch on crops of `size` badly, and why.
  virtual std::map<std::string, std::string> advice(int /*size*/) const { return {}; }
};

using BackboneMaker = std::function<std::unique_ptr<Backbone>(const Scope&)>;

// YAML values by key.
using Facts = std::map<std::string, std::string>;

// A backbone within a file.
struct Candidate {
  std::string prefix;  // of its tensors' names, with its last dot
  // Its family's own name for what follows the prefix; empty if that is not the backbone's.
  std::function<std::string(const std::string&)> rename;
  // Throws InputError if what lies beside the file shows that the tensors mean something else.
  void (*check)(const fs::path& file) = nullptr;
};

// Architectures that share their code, their options and their tensors' names.
struct Family {
  std::vector<std::string> architectures;
  std::vector<std::string> keys;         // its own in the section `model`; weights record them
  std::vector<std::string> unseen_keys;  // those that change what the same tensors compute

  // Its backbones among any tensors, under any of the names that they are saved with.
  std::vector<Candidate> (*find)(const formats::Tensors& tensors);

  BackboneMaker (*read)(config::Section section, const std::string& arch);

  // The `arch` and keys of weights that hold one. It warns of what it has to guess, unless
  // that is among `given`, and throws InputError if they are of none of its architectures.
  Facts (*recognise)(const Weights& weights, const Facts& given);
};

// Each file in backbones/ defines one, which options.cpp lists.
Family resnet_family();

std::span<const Family> families();

}  // namespace swav::model
