#include "kernels/add_norm/add_norm.h"
#include "kernels/cuda/reduce.cuh"

// A block is as wide as a row. Each thread keeps one pack of columns, with their parameters and
// those parameters' gradients in registers, and takes a few rows at a time to keep loads in flight.

namespace swav::kernels {
namespace {

constexpr int pack_width = add_norm_multiple;
constexpr int most_threads = add_norm_widest / pack_width;
constexpr int rows_at_once = 2;

using Columns = Pack<pack_width>;

__host__ __device__ int warps_for(int64_t width) {
  return static_cast<int>(divide_up(width, int64_t{pack_width} * warp_size));
}

// Replaces each value by its sum over the block, divided by the width.
template <int Count>
__device__ void average_over_row(Pack<Count>& values, int64_t width) {
  __shared__ float sums[most_threads / warp_size][Count];
  for (int i = 0; i < Count; ++i) {
    values[i] = Warp::reduce(values[i], Add{});
    if (lane_index() == 0) sums[warp_index()][i] = values[i];
  }
  __syncthreads();
  values = {};
  for (int warp = 0; warp < warps_for(width); ++warp) {
    for (int i = 0; i < Count; ++i) values[i] += sums[warp][i];
  }
  for (int i = 0; i < Count; ++i) values[i] *= 1 / static_cast<float>(width);
  __syncthreads();  // The next call overwrites the sums.
}

// Zeros where the thread has no such columns.
template <typename T>
__device__ Columns load_if(bool is_inside, const T* from, int64_t at) {
  return is_inside ? load<pack_width>(from + at) : Columns{};
}

__device__ Columns gamma_of(const AddNorm& job, int64_t column) {
  return job.gamma ? load_if(column < job.width, job.gamma, column) : Columns{1, 1, 1, 1};
}

template <typename T>
__global__ void __launch_bounds__(most_threads)
    add_and_normalise(const __grid_constant__ AddNormForward job) {
  const int64_t column = int64_t{threadIdx.x} * pack_width;
  const int64_t first = int64_t{blockIdx.x} * rows_at_once;
  const bool has_columns = column < job.width;
  const Columns gamma = gamma_of(job, column);
  const Columns branch_bias = load_if(has_columns, job.branch_bias, column);
  Columns sums[rows_at_once];
  Pack<rows_at_once> means{};
  for (int row = 0; row < rows_at_once; ++row) {
    const bool is_inside = has_columns && first + row < job.rows;
    const int64_t at = (first + row) * job.width + column;
    const Columns branch = load_if(is_inside, static_cast<const T*>(job.branch), at);
    sums[row] = load_if(is_inside, job.residual, at);
    for (int i = 0; i < pack_width; ++i) {
      sums[row][i] += gamma[i] * (branch[i] + branch_bias[i]);
      means[row] += sums[row][i];
    }
  }
  average_over_row(means, job.width);
  Pack<rows_at_once> variances{};
  for (int row = 0; row < rows_at_once; ++row) {
    for (int i = 0; i < pack_width; ++i) {
      const float centred = has_columns ? sums[row][i] - means[row] : 0;
      variances[row] += centred * centred;
    }
  }
  average_over_row(variances, job.width);
  if (!has_columns) return;

  const Columns weight = load<pack_width>(job.weight + column);
  const Columns bias = load<pack_width>(job.bias + column);
  for (int row = 0; row < rows_at_once; ++row) {
    if (first + row >= job.rows) continue;
    const float scale = rsqrtf(variances[row] + job.epsilon);
    Columns normed;
    for (int i = 0; i < pack_width; ++i)
      normed[i] = (sums[row][i] - means[row]) * scale * weight[i] + bias[i];
    const int64_t at = (first + row) * job.width + column;
    store(sums[row], job.sum + at);
    store(normed, static_cast<T*>(job.normed) + at);
    if (column == 0) store(Pack<2>{means[row], scale}, job.statistics + 2 * (first + row));
  }
}

// What the backward pass reads of one row.
struct Token {
  Columns unit;  // the sum, standardised
  Columns normed_gradient;
  Columns sum_gradient;
  Columns branch;
  float scale;
};

template <typename T>
__device__ Token read_token(const AddNormBackward& job, int64_t row, int64_t column) {
  if (row >= job.rows || column >= job.width) return {};
  const int64_t at = row * job.width + column;
  const Pack<2> statistics = load<2>(job.statistics + 2 * row);
  Token token{load<pack_width>(job.sum + at),
              load<pack_width>(static_cast<const T*>(job.normed_gradient) + at),
              load<pack_width>(job.sum_gradient + at),
              load_if(job.gamma != nullptr, static_cast<const T*>(job.branch), at), statistics[1]};
  for (int i = 0; i < pack_width; ++i)
    token.unit[i] = (token.unit[i] - statistics[0]) * token.scale;
  return token;
}

template <typename T>
__global__ void __launch_bounds__(most_threads, 1)
    differentiate_add_norm(const __grid_constant__ AddNormBackward job) {
  const int64_t column = int64_t{threadIdx.x} * pack_width;
  const bool has_columns = column < job.width;
  const Columns gamma = gamma_of(job, column);
  const Columns branch_bias = load_if(has_columns, job.branch_bias, column);
  const Columns weight = load_if(has_columns, job.weight, column);
  Columns totals[AddNormBackward::parameters]{};
  for (int64_t first = int64_t{blockIdx.x} * rows_at_once; first < job.rows;
       first += job.parts * rows_at_once) {
    Token tokens[rows_at_once];
    for (int row = 0; row < rows_at_once; ++row)
      tokens[row] = read_token<T>(job, first + row, column);
    // For each row, the means of the unit's gradient, and of that times the unit.
    Pack<2 * rows_at_once> means{};
    for (int row = 0; row < rows_at_once; ++row) {
      for (int i = 0; i < pack_width; ++i) {
        means[2 * row] += tokens[row].normed_gradient[i] * weight[i];
        means[2 * row + 1] += tokens[row].normed_gradient[i] * weight[i] * tokens[row].unit[i];
      }
    }
    average_over_row(means, job.width);
    for (int row = 0; row < rows_at_once; ++row) {
      if (!has_columns || first + row >= job.rows) continue;
      const Token& token = tokens[row];
      Columns to_residual;
      Columns to_branch;
      for (int i = 0; i < pack_width; ++i) {
        to_residual[i] = token.sum_gradient[i] +
                         token.scale * (token.normed_gradient[i] * weight[i] - means[2 * row] -
                                        token.unit[i] * means[2 * row + 1]);
        to_branch[i] = to_residual[i] * gamma[i];
        totals[AddNormBackward::of_branch_bias][i] += to_branch[i];
        totals[AddNormBackward::of_gamma][i] += to_residual[i] * (token.branch[i] + branch_bias[i]);
        totals[AddNormBackward::of_weight][i] += token.normed_gradient[i] * token.unit[i];
        totals[AddNormBackward::of_bias][i] += token.normed_gradient[i];
      }
      const int64_t at = (first + row) * job.width + column;
      store(to_residual, job.residual_gradient + at);
      store(to_branch, static_cast<T*>(job.branch_gradient) + at);
    }
  }
  if (!has_columns) return;
  for (int which = 0; which < AddNormBackward::parameters; ++which) {
    const int64_t row = int64_t{blockIdx.x} * AddNormBackward::parameters + which;
    store(totals[which], job.parameter_gradients + row * job.width + column);
  }
}

void forward(Context& context, const AddNormForward& job) {
  with_type(job.type, [&](auto element) {
    launch(context, add_and_normalise<decltype(element)>, dim3(divide_up(job.rows, rows_at_once)),
           warps_for(job.width) * warp_size, job);
  });
}

void backward(Context& context, const AddNormBackward& job) {
  with_type(job.type, [&](auto element) {
    launch(context, differentiate_add_norm<decltype(element)>, dim3(job.parts),
           warps_for(job.width) * warp_size, job);
  });
}

}  // namespace

AddNormBody cuda_add_norm() { return {forward, backward}; }

}  // namespace swav::kernels
