#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include <ATen/core/Tensor.h>

#include "kernels/convolution/convolution.h"
#include "ops/onednn.h"

// The backbone's spatial operations, on channels-last [images, channels, height, width]. The CPU
// has kernels of its own for convolution; their reference is ATen's, which is cuDNN on a GPU.
namespace swav::ops {

using kernels::Activation;

// A convolution that is padded so that stride 1 keeps the size. Its float32 weight [outputs,
// inputs, size, size], or [channels, 1, size, size] for a depthwise one, is converted when first
// needed, so use a new one when the weight's value, the input's type or the gradient mode changes.
class Filter {
 public:
  // activation(output · scale + shift + residual), where the first two are float32 [outputs].
  struct Epilogue {
    at::Tensor scale;
    at::Tensor shift;
    at::Tensor residual;  // If it is defined, oneDNN takes no activation but ReLU.
    Activation activation = Activation::none;
  };

  explicit Filter(at::Tensor weight, int64_t stride = 1, int64_t dilation = 1)
      : weight_(std::move(weight)), stride_(stride), dilation_(dilation) {}

  at::Tensor convolve(const at::Tensor& input);

  // Whether the CPU's own kernels take it.
  bool has_kernel(const at::Tensor& input) const { return choose(input) != nullptr; }

  // They have an epilogue, and so has oneDNN in bfloat16. It gives no gradient.
  bool has_epilogue(const at::Tensor& input) const;
  at::Tensor convolve(const at::Tensor& input, const Epilogue& epilogue);

  const at::Tensor& weight() const { return weight_; }
  bool is_pointwise() const { return weight_.size(2) == 1 && stride_ == 1; }

 private:
  bool is_depthwise_for(const at::Tensor& input) const {
    return weight_.size(1) == 1 && input.size(1) > 1 && input.size(1) == weight_.size(0);
  }
  kernels::Convolution shape_of(const at::Tensor& input) const;
  const kernels::Convolver* choose(const at::Tensor& input) const;
  at::Tensor stock(at::Tensor input);
  at::Tensor by_onednn(const at::Tensor& input, const Epilogue& epilogue);

  at::Tensor weight_;
  int64_t stride_;
  int64_t dilation_;
  at::Tensor cast_;
  std::map<const kernels::Convolver*, at::Tensor> packed_;
  std::optional<OneDnnFilter> onednn_;
  at::Tensor onednn_scale_;  // what its weight was multiplied by
};

// An epilogue with ReLU or no activation, as a pass of its own over [N, C] or [N, C, H, W].
at::Tensor affine(const at::Tensor& input, const Filter::Epilogue& epilogue);

// Σ over pixels of left ⊗ right: float32 [left's channels, right's]. It is the gradient of a
// pointwise Filter from `right` to `left`, which must have an epilogue.
at::Tensor outer_products(const at::Tensor& left, const at::Tensor& right);

// Whether autograd would record an operation on these, which may be undefined.
bool wants_gradient(std::initializer_list<at::Tensor> tensors);

// Bilinear. With a gradient it is two products, whose backward pass is deterministic on a GPU.
at::Tensor resize(const at::Tensor& maps, int64_t height, int64_t width,
                  bool aligns_corners = false);

}  // namespace swav::ops
