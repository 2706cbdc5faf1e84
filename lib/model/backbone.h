#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/section.h"
#include "model/card.h"
#include "model/graph.h"
#include "model/pass.h"
#include "model/scope.h"
#include "model/weights.h"

namespace swav::model {

enum class Want { pooled, maps, summaries };

struct Features {
  at::Tensor pooled;  // float32 [images, features]
  // If they were wanted: channels-last [images, channels, height, width], the finest first.
  std::vector<at::Tensor> maps;
  // If they were wanted: float32 [images, Stage::summary], what each stage makes of a whole image.
  std::vector<at::Tensor> summaries;
};

// A quarter of a backbone, which ends in a map.
struct Stage {
  int64_t channels;
  int64_t summary;
};

// The values that training keeps for one image on a GPU, at its peak.
struct Kept {
  double activations = 0;  // in their type
  double floats = 0;       // in float32

  double bytes(at::ScalarType type) const {
    return activations * static_cast<double>(c10::elementSize(type)) + floats * sizeof(float);
  }

  // A network that is only applied holds a layer or two at a time.
  Kept without_gradients() const { return {activations / 5, floats / 5}; }
};

// YAML values by key.
using Facts = std::map<std::string, std::string>;

// What timm builds a backbone from.
struct TimmModel {
  std::string architecture;
  Facts arguments;  // which are JSON too
  std::string first_conv;
  std::string classifier;
  formats::Tensors tensors;
  formats::Metadata metadata;
  std::string remark;  // on how it differs from ours
};

class Backbone {
 public:
  virtual ~Backbone() = default;

  // From channels-last [images, channels, height, width].
  virtual Features operator()(at::Tensor x, Pass& pass, Want want) const = 0;

  // The same as a graph, for images of any size.
  virtual Graph::Features describe(Graph& graph) const = 0;

  // Turns `own`, which has this backbone's tensors and metadata, into a model that gives the same
  // features at that size. Throws InputError if timm cannot build one.
  virtual TimmModel for_timm(TimmModel own, int size) const = 0;

  virtual int64_t features() const = 0;

  virtual std::array<Stage, 4> stages() const = 0;

  // The side of each map, for images with that side.
  virtual std::array<int64_t, 4> map_sides(int64_t size) const = 0;

  // The side of the smallest image that it takes.
  virtual int least_size() const { return 1; }

  // The values that its layers give for one square image, as a measure of their work.
  virtual int64_t activations(int64_t size) const = 0;

  // For one square image; and what is added if a head takes the maps, with their gradients.
  virtual Kept kept(int64_t size) const = 0;
  virtual Kept kept_maps(int64_t size) const = 0;

  // Whether training computes statistics over the batch.
  virtual bool has_batch_norm() const { return false; }

  // The keys of `model` that suit training from scratch on crops of `size` badly, and why.
  virtual std::map<std::string, std::string> advice(int /*size*/) const { return {}; }

 protected:
  double map_values(int64_t size) const {
    double values = 0;
    for (size_t i = 0; const int64_t side : map_sides(size))
      values += 1.0 * side * side * stages().at(i++).channels;
    return values;
  }
};

using BackboneMaker = std::function<std::unique_ptr<Backbone>(const Scope&, int channels)>;

// A backbone within a file.
struct Candidate {
  std::string prefix;  // of its tensors' names, with its last dot
  // Its family's own name for what follows the prefix; empty if that is not the backbone's.
  std::function<std::string(const std::string&)> rename;
  // Does what renaming cannot, and adds to the metadata what the names and the file's Card tell.
  // Throws InputError if those show that the tensors mean something else.
  void (*adapt)(Weights& weights, const Card& card) = nullptr;
};

// Whose names an export has. A ResNet's are the same in timm and torchvision.
enum class Library { timm, transformers, dinov2 };

// Architectures that share their code, their options and their tensors' names.
struct Family {
  std::vector<std::string> architectures;
  std::vector<std::string> keys;         // its own in the section `model`; weights record them
  std::vector<std::string> unseen_keys;  // those that change what the same tensors compute

  std::string input_weight;  // [outputs, the image's channels, height, width]

  Implemented implemented;

  // Its backbones among any tensors, under any of the names that they are saved with.
  std::vector<Candidate> (*find)(const formats::Tensors& tensors);

  BackboneMaker (*read)(config::Section section, const std::string& arch);

  // The `arch` and keys of weights that hold one. It warns of what it has to guess, unless
  // that is among `given`, and throws InputError if they are of none of its architectures.
  Facts (*recognise)(const Weights& weights, const Facts& given);

  // A whole backbone's tensors as that library loads them. Null if they have only timm's names.
  formats::Tensors (*name_for)(Library library, formats::Tensors tensors) = nullptr;
};

// Each file in backbones/ defines one, which options.cpp lists.
Family resnet_family();
Family vit_family();

std::span<const Family> families();

}  // namespace swav::model
