#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "kernels/convolution/convolution.h"

namespace swav::ops {

// A bfloat16 convolution by oneDNN without a gradient, through the operations that torch.compile
// uses. Unlike conv2d(), they keep the weight packed, and finish each sum before they round it.
class OneDnnFilter {
 public:
  // Packs `weight` in the layout that is best for inputs like `input`. Others work too.
  OneDnnFilter(const at::Tensor& weight, int64_t stride, int64_t dilation, const at::Tensor& input);

  // activation(output + bias), where the bias is float32 or undefined.
  at::Tensor operator()(const at::Tensor& input, const at::Tensor& bias,
                        kernels::Activation activation) const;

 private:
  std::vector<c10::IValue> geometry_;  // padding, stride, dilation and groups
  at::Tensor packed_;
};

}  // namespace swav::ops
