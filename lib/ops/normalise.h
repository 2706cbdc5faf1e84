#pragma once

#include <array>

#include <ATen/core/Tensor.h>

namespace swav::ops {

// (pixels / 255 - mean) / stddev, from uint8 [N, H, W, 3] to channels-last [N, 3, H, W].
at::Tensor normalise(const at::Tensor& pixels, const std::array<double, 3>& mean,
                     const std::array<double, 3>& stddev, at::ScalarType type);

}  // namespace swav::ops
