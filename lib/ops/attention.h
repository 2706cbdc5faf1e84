#pragma once

#include <ATen/core/Tensor.h>

namespace swav::ops {

// Self-attention, from [images, tokens, 3 x width] to [images, tokens, width]. With `first_only`,
// the result has the first token alone.
at::Tensor attention(const at::Tensor& qkv, int64_t heads, bool first_only = false);

}  // namespace swav::ops
