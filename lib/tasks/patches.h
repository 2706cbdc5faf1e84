#pragma once

#include "model/model.h"

// The features of an image's patches, for the heads that look for something small.
namespace swav::tasks {

// Consecutive stages of a backbone, counting from 0. The last one's map has a cell for each patch.
struct PatchStages {
  int64_t first;
  int64_t last;

  bool operator==(const PatchStages&) const = default;

  // They end with the deepest that still has a cell for 16 pixels, or else with the second, and
  // start with the first whose cells are at least half as wide. That is all of a ViT's.
  static PatchStages usual(const model::Model& model);

  // Those, and another pair: the deepest that ends at most one stage later, or else the one before.
  static std::vector<PatchStages> choices(const model::Model& model);

  // Nothing unless the weights name stages that the backbone has.
  static std::optional<PatchStages> stored(const weights::Weights& weights,
                                           const model::Model& model);
  void store(formats::Metadata& metadata) const;

  std::vector<int64_t> channels_of_each(const model::Backbone& backbone) const;
  int64_t channels(const model::Backbone& backbone) const;
  int64_t patches(const model::Backbone& backbone, int size) const;
  int stride(const model::Backbone& backbone) const;  // in pixels
  std::string text() const;

  // float32 [images, patches, channels]: the maps' cells, side by side.
  nn::Value join(const std::vector<nn::Value>& maps) const;
};

// Those, centred, whitened and shortened by a linear layer that `fit` has made.
class PatchFeatures {
 public:
  static constexpr const char* module = "patches";

  PatchFeatures(model::Model& model, PatchStages own_stages, int64_t width);

  // [images, patches, width]
  nn::Value operator()(const std::vector<nn::Value>& maps) const {
    return whitening_(stages.join(maps));
  }

  // From [images, patches, 1] to [images, 1, rows, columns].
  nn::Value as_map(const nn::Value& values, const std::vector<nn::Value>& maps) const {
    return reshape_as(values, narrow(maps.at(stages.last), 1, 0, 1));
  }

  const PatchStages stages;

 private:
  nn::OutputLayer whitening_;
};

}  // namespace swav::tasks
