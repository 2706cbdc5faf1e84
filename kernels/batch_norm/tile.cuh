#pragma once

#include <algorithm>

#include "kernels/batch_norm/batch_norm.h"
#include "kernels/cuda/reduce.cuh"

// How the CUDA body walks activations. Blocks are [channel tiles, parts, slices]. A thread keeps
// one pack of channels, with its constants in registers, and strides down the rows; a block's
// threads are `columns` packs wide, and as many rows high as that leaves.

namespace swav::kernels {

struct Grid {
  dim3 blocks;
  int columns = 1;

  Grid(const Activations& shape, int width) {
    constexpr int64_t enough_blocks = 1024;  // A few waves on the largest GPUs.
    constexpr int64_t fewest_rows = 8;       // For a thread, to pay for loading its constants.
    const int64_t packs = shape.channels / width;
    while (columns < packs && columns < warp_size) columns *= 2;
    const int64_t tiles = divide_up(packs, columns);
    const int64_t parts = std::min(divide_up(shape.rows, fewest_rows * block_size / columns),
                                   divide_up(enough_blocks, tiles * shape.slices));
    blocks = dim3(tiles, parts, shape.slices);
  }
};

template <int Width>
class Tile {
 public:
  __device__ Tile(const Activations& shape, int columns)
      : shape_(shape),
        columns_(columns),
        channel_((int64_t{blockIdx.x} * columns + threadIdx.x % columns) * Width) {}

  // Whether this thread has channels: those at the end of the last tile may not.
  __device__ bool inside() const { return channel_ < shape_.channels; }
  __device__ int64_t channel() const { return channel_; }

  // This thread's offset into the activations, in a row of its slice.
  __device__ int64_t offset(int64_t row) const {
    return (blockIdx.z * shape_.rows + row) * shape_.channels + channel_;
  }

  // This thread's part of `values` [slices, channels].
  __device__ Pack<Width> constants(const float* values) const {
    Pack<Width> pack;
    for (int i = 0; i < Width; ++i) pack[i] = values[blockIdx.z * shape_.channels + channel_ + i];
    return pack;
  }

  // Calls visit(offset, row) for this thread's rows.
  template <typename Visit>
  __device__ void for_each_row(const Visit& visit) const {
    const int height = block_size / columns_;
    const int64_t stride = int64_t{gridDim.y} * height * shape_.channels;
    const int64_t end = offset(shape_.rows);
    unsigned row = blockIdx.y * height + threadIdx.x / columns_;
#pragma unroll 2
    for (int64_t at = offset(row); at < end; at += stride, row += gridDim.y * height)
      visit(at, row);
  }

  // Adds up the block's two sums over its rows, into `partials` [slices, parts, 2, channels].
  __device__ void write_sums(const Pack<Width>& first, const Pack<Width>& second,
                             float* partials) const {
    __shared__ float sums[2][block_size * Width];
    for (int i = 0; i < Width; ++i) {
      sums[0][threadIdx.x * Width + i] = first[i];
      sums[1][threadIdx.x * Width + i] = second[i];
    }
    __syncthreads();
    const int span = columns_ * Width;
    const int thread = threadIdx.x;
    const int64_t channel = int64_t{blockIdx.x} * span + thread;
    if (thread >= span || channel >= shape_.channels) return;
    const int64_t part = int64_t{blockIdx.z} * gridDim.y + blockIdx.y;
    for (int which = 0; which < 2; ++which) {
      float sum = 0;
      for (int i = thread; i < block_size * Width; i += span) sum += sums[which][i];
      partials[(2 * part + which) * shape_.channels + channel] = sum;
    }
  }

 private:
  Activations shape_;
  int columns_;
  int64_t channel_;
};

}  // namespace swav::kernels
