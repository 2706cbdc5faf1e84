#pragma once

#include <cstdint>

#include "kernels/context.h"

// What lies between two matrix products of a transformer, in one pass over the tokens:
//   sum = residual + gamma · (branch + branch_bias)
//   normed = LayerNorm(sum) · weight + bias
namespace swav::kernels {

constexpr int64_t add_norm_multiple = 4;  // of the width
constexpr int64_t add_norm_widest = 2048;

// Rows are [rows, width] and parameters [width], all aligned to 16 bytes.
struct AddNorm {
  Type type;  // of the branch and the normed rows, and of their gradients
  int64_t rows;
  int64_t width;
  const void* branch;
  const float* branch_bias;
  const float* gamma;  // null for ones
  const float* weight;
  float* sum;
  float* statistics;  // [rows, 2]: the mean, and one over the standard deviation
};

struct AddNormForward : AddNorm {
  const float* residual;
  const float* bias;
  float epsilon;
  void* normed;
};

// The branch may be null if gamma is.
struct AddNormBackward : AddNorm {
  enum Parameter { of_branch_bias, of_gamma, of_weight, of_bias, parameters };

  const float* sum_gradient;
  const void* normed_gradient;
  float* residual_gradient;
  void* branch_gradient;
  int64_t parts;
  float* parameter_gradients;  // [parts, parameters, width], to be summed over the parts
};

struct AddNormBody {
  void (*forward)(Context& context, const AddNormForward& job);
  void (*backward)(Context& context, const AddNormBackward& job);
};

AddNormBody cuda_add_norm();

}  // namespace swav::kernels
