#pragma once

#include <memory>

#include "model/model.h"

// From a backbone's maps to logits for their pixels.
namespace swav::tasks {

class Decoder {
 public:
  virtual ~Decoder() = default;

  // [images, classes, height, width], at the size of one of the maps.
  virtual nn::Value operator()(const std::vector<nn::Value>& maps, nn::Pass& pass) const = 0;

  // For maps with those sides, and with the logits and their gradients in float32.
  virtual model::Kept kept(const std::array<int64_t, 4>& sides) const = 0;

  // How its logits are enlarged.
  virtual bool aligns_corners() const = 0;
};

// Chen et al.'s DeepLab-v2, under FADA's names: four dilated convolutions of the last map, summed.
std::unique_ptr<Decoder> make_deeplab(model::Model& model, int64_t classes);

// A feature pyramid of `width` channels, summed from the coarsest map down, and one convolution
// more.
std::unique_ptr<Decoder> make_light_decoder(model::Model& model, int64_t classes, int64_t width);

}  // namespace swav::tasks
