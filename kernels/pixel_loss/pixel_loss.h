#pragma once

#include <cstdint>

#include "kernels/context.h"

// Per-pixel cross-entropy of bilinearly upsampled logits, which are never stored.
namespace swav::kernels {

struct PixelLoss {
  int64_t images;
  int64_t rows;  // of the logits
  int64_t columns;
  int64_t classes;
  int64_t height;  // of the masks
  int64_t width;
  bool aligns_corners;
  const float* logits;   // [images, rows, columns, classes]
  const uint8_t* masks;  // [images, height, width]; a value that is no class is ignored
  const float* weights;  // [classes]
  float* losses;         // [images]: the weighted sums
  float* gradient;       // of those, as `logits`; zero on entry
};

using PixelLossBody = void (*)(Context& context, const PixelLoss& job);

PixelLossBody cuda_pixel_loss();

}  // namespace swav::kernels
