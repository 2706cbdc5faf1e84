#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

namespace swav::train {

// Runs a step's forward and backward passes, waiting for every operation. If one makes a NaN, it
// throws an Error that names the first.
at::Tensor detect_nan(const std::function<at::Tensor()>& passes, int64_t step);

}  // namespace swav::train
