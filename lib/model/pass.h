#pragma once

#include <cstdint>
#include <unordered_map>

#include <ATen/core/Tensor.h>

#include "ops/batch_norm.h"
#include "ops/convolution.h"

namespace swav::model {

enum class Mode {
  train,      // batch norm uses the batch's statistics, and updates its running ones
  recompute,  // it uses the batch's, and changes nothing
  evaluate,   // it uses the running ones
};

// How images go through the model, for as long as the weights and the gradient mode stay the same.
class Pass {
 public:
  Pass(Mode pass_mode, at::ScalarType activations) : mode(pass_mode), type(activations) {}

  // A convolution's weight, converted once however many crop sizes and pieces use it.
  ops::Filter& filter(const at::Tensor& weight) {
    return filters_.try_emplace(weight.unsafeGetTensorImpl(), weight).first->second;
  }

  const Mode mode;
  const at::ScalarType type;
  ops::Sharing sharing;

 private:
  std::unordered_map<const c10::TensorImpl*, ops::Filter> filters_;
};

}  // namespace swav::model
