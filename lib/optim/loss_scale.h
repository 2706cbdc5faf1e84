#pragma once

#include <optional>

#include <ATen/core/Tensor.h>

#include "state/state.h"

namespace swav::optim {

// Loss scaling, which keeps fp16 gradients from underflowing. It lives on the device.
class LossScale {
 public:
  // Only fp16 is scaled: by `fixed`, or else as PyTorch's GradScaler does, between 1 and 2^24.
  LossScale(State& state, at::Device device, at::ScalarType type, std::optional<double> fixed);

  // A float32 scalar.
  const at::Tensor& value() const { return value_; }

  // Halves a dynamic scale after a rejected step, and doubles it after 2,000 accepted ones in a
  // row. Returns a bool scalar: whether it fell, which is the ordinary way to find the right scale.
  at::Tensor update(const at::Tensor& accepted);

 private:
  bool is_dynamic_;
  at::Tensor value_;
  at::Tensor clean_steps_;
};

}  // namespace swav::optim
