#pragma once

#include <cstdint>

#include "kernels/context.h"

namespace swav::kernels {

// Activations are [slices, rows, channels], and each slice has statistics of its own.
struct Activations {
  Type type;
  int64_t slices;
  int64_t rows;
  int64_t channels;
};

// Slices are numbered over all ranks, and each `per_group` consecutive ones share statistics.
struct SliceGroups {
  int64_t first;  // This rank's.
  int64_t total;
  int64_t per_group;
};

// A slice's moments are [4, channels]. Summing about a pivot near the mean avoids cancellation.
struct Moments {
  enum Row { sum, sum_of_squares, pivot, count, rows };  // Σ(x - pivot) and Σ(x - pivot)²
};

// What the forward pass keeps: [5, slices, channels], with y = x · scale + shift.
struct Statistics {
  enum Row { scale, shift, mean, inverse_std, count, rows };
};

struct FinishForward {
  Activations shape;
  SliceGroups groups;
  const float* moments;  // [groups.total, 4, channels]
  const float* weight;
  const float* bias;
  float* running_mean;  // Both may be null.
  float* running_var;
  int64_t* batches;  // Raised by one, unless null.
  float* statistics;
  float momentum;
  float epsilon;
};

struct Affine {
  Activations shape;
  const void* input;
  const void* residual;  // May be null.
  void* output;
  const float* scale;  // [slices, channels]
  const float* shift;
  bool relu;
  uint8_t* mask;  // Unless null, gets mask_bytes() that say where the ReLU let the value through.
};

// Below, g is the output's gradient where the ReLU let the value through, and 0 elsewhere.
struct Backward {
  Activations shape;
  const void* input;
  const void* output_gradient;
  const void* branch_gradient;  // Added to that, unless null.
  const float* statistics;
  bool relu;
  // With a residual the ReLU's mask cannot be recomputed from the input, and one of these has it.
  const void* output;
  const uint8_t* mask;
  void* masked_gradient;  // Gets g, unless null.
};

struct FinishBackward {
  Activations shape;
  SliceGroups groups;
  const float* sums;  // [groups.total, 2, channels]
  const float* statistics;
  float* weight_gradient;  // Both are added to.
  float* bias_gradient;
  float* slopes;  // [slices, channels]: the input's gradient is g · scale + x · slope + offset.
  float* offsets;
};

// With several ranks, the caller gathers `moments` and `sums` from all before it finishes them.
// Alone, it passes the job to finish as `then`, which saves a launch.
struct BatchNormBody {
  void (*moments)(Context&, const Activations&, const void* input, float* moments,
                  const FinishForward* then);
  void (*finish_forward)(Context&, const FinishForward&);
  int64_t (*mask_bytes)(const Affine&);  // 0 if the backward pass is to read the output.
  void (*affine)(Context&, const Affine&);

  // `sums` is [slices, 2, channels]: Σg and Σg(x - mean).
  void (*gradient_sums)(Context&, const Backward&, float* sums, const FinishBackward* then);
  void (*finish_backward)(Context&, const FinishBackward&);
  // It takes no branch, output or mask: after those, pass g as the gradient, with no ReLU.
  void (*input_gradient)(Context&, const Backward&, const float* slopes, const float* offsets,
                         void* gradient);
};

BatchNormBody cuda_batch_norm();

}  // namespace swav::kernels
