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
  enum Row { scale, shift, mean, inverse_deviation, count, rows };
};

struct FinishForward {
  Activations shape;
  SliceGroups groups;
  const float* moments;  // [groups.total, 4, channels]
  const float* weight;
  const float* bias;
  float* running_mean;  // Both may be null.
  float* running_var;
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
};

// Below, g is the output's gradient where the ReLU let the value through, and 0 elsewhere.
struct Backward {
  Activations shape;
  const void* input;
  const void* output_gradient;
  const float* statistics;
  bool relu;
  // With a residual the ReLU's mask cannot be recomputed from the input. The sums then read it from
  // `output`, and store g, which is the residual's gradient. Otherwise both are null.
  const void* output;
  void* masked_gradient;
};

struct FinishBackward {
  Activations shape;
  SliceGroups groups;
  const float* sums;  // [groups.total, 2, channels]
  const float* statistics;
  float* weight_gradient;
  float* bias_gradient;
  float* slopes;  // [slices, channels]: the input's gradient is g · scale + x · slope + offset.
  float* offsets;
};

// The caller gathers `moments` and `sums` from all ranks before it finishes them.
struct BatchNormBody {
  void (*moments)(Context&, const Activations&, const void* input, float* moments);
  void (*finish_forward)(Context&, const FinishForward&);
  void (*affine)(Context&, const Affine&);

  // `sums` is [slices, 2, channels]: Σg and Σg(x - mean).
  void (*gradient_sums)(Context&, const Backward&, float* sums);
  void (*finish_backward)(Context&, const FinishBackward&);
  void (*input_gradient)(Context&, const Backward&, const float* slopes, const float* offsets,
                         void* gradient);
};

BatchNormBody cuda_batch_norm();

}  // namespace swav::kernels
