#pragma once

#include <cstdint>

#include "kernels/batch_norm/batch_norm.h"

// The stem's pool: 3x3 with stride 2 and padding 1, over [images, height, width, channels].
//
// Batch norm and ReLU keep the order of a channel's values, or reverse it. So the pool that follows
// them can choose among their inputs, and leave them a quarter of the values.
namespace swav::kernels {

SWAV_PORTABLE int64_t pooled(int64_t size) { return (size + 1) / 2; }

struct MaxPool {
  Activations shape;  // of the input
  int64_t height;
  int64_t width;
  const void* input;
  uint8_t* choices;    // Like the output: which of its nine inputs each is, the first of equals.
  const float* scale;  // Batch norm's, or null. Where it is negative, the least value is chosen.

  SWAV_PORTABLE int64_t slice_images() const { return shape.rows / (height * width); }
  SWAV_PORTABLE Activations output_shape() const {
    return {shape.type, shape.slices, slice_images() * pooled(height) * pooled(width),
            shape.channels};
  }
};

struct MaxPoolBody {
  void (*forward)(Context&, const MaxPool&, void* output);

  // With a scale it goes on through batch norm, as FinishBackward says. Without, it reads no input.
  void (*backward)(Context&, const MaxPool&, const void* output_gradient, const float* slopes,
                   const float* offsets, void* input_gradient);
};

MaxPoolBody cuda_max_pool();

}  // namespace swav::kernels
