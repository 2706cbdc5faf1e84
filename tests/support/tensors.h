#pragma once

#include <limits>

#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include "formats/npy_file.h"

namespace swav::test {

// first, first + 1, ... in the given shape.
inline at::Tensor ramp(at::IntArrayRef shape, double first = 0) {
  return at::arange(c10::multiply_integers(shape), at::kFloat).add(first).view(shape);
}

inline at::Tensor read_npy(const fs::path& file, int64_t rows, int64_t columns) {
  const at::Tensor matrix = at::empty({rows, columns}, at::kFloat);
  formats::NpyReader(file, rows, columns)
      .read(0, std::span(matrix.data_ptr<float>(), matrix.numel()));
  return matrix;
}

// The largest absolute difference. A NaN or another shape gives infinity, so it fails every bound.
inline double max_error(const at::Tensor& got, const at::Tensor& want) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (got.sizes() != want.sizes()) return infinity;
  if (got.numel() == 0) return 0;
  const at::Tensor difference =
      got.detach().cpu().to(at::kDouble).sub(want.detach().cpu().to(at::kDouble)).abs();
  return difference.isnan().any().item<bool>() ? infinity : difference.max().item<double>();
}

// The same, as a share of the largest expected magnitude.
inline double relative_error(const at::Tensor& got, const at::Tensor& want) {
  const double scale = want.numel() == 0 ? 0 : want.abs().max().item<double>();
  return max_error(got, want) / (scale > 0 ? scale : 1);
}

}  // namespace swav::test
