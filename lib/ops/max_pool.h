#pragma once

#include <ATen/core/Tensor.h>

namespace swav::ops {

// 3x3 with stride 2 and padding 1, on channels-last [images, channels, height, width].
at::Tensor max_pool(const at::Tensor& input);

}  // namespace swav::ops
