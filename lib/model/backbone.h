#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"
#include "nn/layers.h"
#include "weights/naming.h"

namespace swav::model {

enum class Want { pooled, maps, summaries };

template <typename T>
struct Encoded {
  T pooled;  // float32 [images, features]
  // If they were wanted: channels-last [images, channels, height, width], the finest first.
  std::vector<T> maps;
  // If they were wanted: float32 [images, Stage::summary], what each stage makes of a whole image.
  std::vector<T> summaries;
};

using Features = Encoded<at::Tensor>;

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

class Backbone {
 public:
  virtual ~Backbone() = default;

  // From channels-last [images, channels, height, width], of any size.
  virtual Encoded<nn::Value> forward(nn::Value x, nn::Pass& pass, Want want) const = 0;

  // The same on tensors.
  Features operator()(at::Tensor x, nn::Pass& pass, Want want) const {
    const Encoded<nn::Value> values = forward(std::move(x), pass, want);
    Features tensors{values.pooled.tensor()};
    for (const nn::Value& map : values.maps) tensors.maps.push_back(map.tensor());
    for (const nn::Value& summary : values.summaries) tensors.summaries.push_back(summary.tensor());
    return tensors;
  }

  // The features that float32 [rows, the last map's channels] give in place of that map's mean.
  virtual nn::Value after_pool(const nn::Value& rows) const { return rows; }

  // Turns `own`, which has this backbone's tensors and metadata, into a model that gives the same
  // features at that size. Throws InputError if timm cannot build one.
  virtual void convert_for_timm(weights::TimmModel& /*own*/, int /*size*/) const {
    throw InputError("timm has no such backbone");
  }

  virtual int64_t features() const = 0;

  virtual std::array<Stage, 4> stages() const = 0;

  std::vector<int64_t> stage_channels() const {
    std::vector<int64_t> channels;
    for (const Stage& stage : stages()) channels.push_back(stage.channels);
    return channels;
  }

  // The side of each map, for images with that side.
  virtual std::array<int64_t, 4> map_sides(int64_t size) const = 0;

  // The side of the smallest image that it takes.
  virtual int least_size() const { return 1; }

  // Sides that are multiples of this leave no part of a patch, or of a cell of the last map.
  int size_multiple() const { return least_size() > 1 ? least_size() : 32; }

  // The values that its layers give for one square image, as a measure of their work.
  virtual int64_t activations(int64_t size) const = 0;

  // For one square image; and what is added if a head takes the maps, with their gradients.
  virtual Kept kept(int64_t size) const { return {1.0 * activations(size)}; }
  virtual Kept kept_maps(int64_t size) const { return {map_values(size)}; }

  // 0 unless it is a transformer, which heeds a pass's Masking.
  virtual int64_t transformer_blocks() const { return 0; }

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

}  // namespace swav::model
