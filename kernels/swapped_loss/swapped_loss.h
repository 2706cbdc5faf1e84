#pragma once

#include <cstdint>

#include "kernels/context.h"

namespace swav::kernels {

// A row's target t is the sum of its image's codes from the other assigned crops. With
// z = scores / temperature, its loss is weight · (Σt · log Σ exp z - Σ t z).
struct SwappedLoss {
  static constexpr int max_assigned = 16;

  const float* scores;  // [crops, images, prototypes]
  const float* codes;   // [assigned, images, prototypes]
  float* losses;        // [crops, images]
  float* gradient;      // Of the losses' sum; the shape of `scores`.
  int64_t crops;
  int64_t images;
  int64_t prototypes;
  int assigned;
  int assigned_crops[max_assigned];
  float inverse_temperature;
  float weight;
};

using SwappedLossBody = void (*)(Context&, const SwappedLoss&);

SwappedLossBody cuda_swapped_loss();

}  // namespace swav::kernels
