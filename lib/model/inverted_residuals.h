#pragma once

#include "model/family.h"

// What MobileNetV3 and EfficientNet share: a stem, and stages of Sandler et al.'s inverted residual
// blocks with squeeze-and-excitation, under timm's names.
namespace swav::model {

struct MobileBlock {
  int64_t inputs;
  int64_t expanded;  // The first stage does not expand.
  int64_t outputs;
  int64_t kernel;
  int64_t stride;
  int64_t squeezed;  // 0 for no squeeze-and-excitation
  nn::Activation activation;
};

struct MobileLayout {
  std::string name;  // timm's
  std::vector<std::vector<MobileBlock>> stages;
  nn::Activation activation;  // outside the blocks
  nn::Activation in_squeeze;
  nn::Activation gate;
  int64_t last_channels;      // of the last map
  int64_t head_channels = 0;  // of a layer after the pool, if there is one
};

// The nearest multiple of 8 that is not over a tenth less.
int64_t round_channels(double channels);

// All of a family that follows from its layouts. `timm_names` is as in weights::Implemented.
Family mobile_family(std::string name, const std::vector<MobileLayout>& layouts,
                     std::string timm_names);

// For Family::read and Family::recognise.
BackboneMaker read_mobile(config::Section section, const MobileLayout& layout);
KeyValues recognise_mobile(const weights::Weights& weights,
                           const std::vector<MobileLayout>& layouts);

// Under timm's names, the networks that have a tensor `last` too.
std::vector<weights::Candidate> find_mobile(const formats::Tensors& tensors, const char* last);

// What weights that were trained in TensorFlow need.
formats::Metadata tensorflow_keys();

}  // namespace swav::model
