#pragma once

#include <cstdint>

#include "kernels/context.h"

// Self-attention, softmax(q · kᵀ / √width) · v, a block of queries at a time. A block's
// scores stay in the cache, and the backward pass computes them again.
namespace swav::kernels {

struct Attention {
  Type type;  // of `qkv` and the output, and of their gradients
  int64_t images;
  int64_t tokens;
  int64_t queries;  // Only that many of the first tokens attend.
  int64_t heads;
  int64_t width;    // of a head
  const void* qkv;  // [images, tokens, 3, heads, width]
  void* output;     // [images, queries, heads, width]
  float* log_sums;  // [images, heads, queries]: the base-2 logarithm of each softmax's divisor
};

struct AttentionBody {
  void (*forward)(Context& context, const Attention& job);
  void (*backward)(Context& context, const Attention& job, const void* output_gradient,
                   void* qkv_gradient);
};

}  // namespace swav::kernels
