#pragma once

#include <ATen/core/Tensor.h>

namespace swav::ops {

// The weighted sum of each pixel's cross-entropy, with float32 `logits` upsampled bilinearly to the
// uint8 `masks`, [images, height, width]. `weights` has 256 values, with 0 for 255.
at::Tensor pixel_loss(const at::Tensor& logits, const at::Tensor& masks, const at::Tensor& weights,
                      bool aligns_corners);

}  // namespace swav::ops
