#pragma once

#include <ATen/core/Tensor.h>

namespace swav::ops {

// Its tensors are float32 [width].
struct LayerNorm {
  at::Tensor weight;
  at::Tensor bias;
  double epsilon = 1e-6;

  at::Tensor operator()(const at::Tensor& x) const;
};

// What a transformer's branch adds to the tokens: gamma · (values + bias).
struct Branch {
  at::Tensor values;  // [..., width], in any floating type
  at::Tensor bias;    // float32 [width]
  at::Tensor gamma;   // likewise, or undefined for ones
};

struct Tokens {
  at::Tensor sum;     // float32
  at::Tensor normed;  // in the branch's type
};

// The float32 `residual` plus the branch, and the norm of that.
Tokens add_norm(const at::Tensor& residual, const Branch& branch, const LayerNorm& norm);

// Whether add_norm() is fused for this residual.
bool fuses_add_norm(const at::Tensor& residual);

}  // namespace swav::ops
