#pragma once

#include <cstdint>
#include <memory>

#include <ATen/core/Tensor.h>

// The backbone's spatial operations, on channels-last [images, channels, height, width]. The CPU
// has kernels of its own for them; their twins, which every GPU runs, are cuDNN's and ATen's.
namespace swav::ops {

// A float32 weight [outputs, inputs, size, size] in the forms that convolutions compute with, each
// made when first needed. Use a new one when the weight's value or the gradient mode changes.
class Filter {
 public:
  explicit Filter(at::Tensor weight);

  // Padded so that stride 1 keeps the size, in the type of `input`, which must be the same at each
  // call.
  at::Tensor convolve(const at::Tensor& input, int64_t stride, int64_t dilation = 1);

  struct Packed;

 private:
  at::Tensor weight_;
  at::Tensor cast_;
  std::shared_ptr<Packed> packed_;
};

// Kernels that have no other device's bodies follow the choice made for the CPU's others.
bool has_cpu_kernels(const at::Tensor& input);

// 3x3 with stride 2 and padding 1.
at::Tensor max_pool(const at::Tensor& input);

// Bilinear. With a gradient it is two products, whose backward pass is deterministic on a GPU.
at::Tensor resize(const at::Tensor& maps, int64_t height, int64_t width,
                  bool aligns_corners = false);

}  // namespace swav::ops
