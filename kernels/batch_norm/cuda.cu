#include "kernels/batch_norm/channel.h"
#include "kernels/batch_norm/tile.cuh"

namespace swav::kernels {
namespace {

template <typename T, int Width>
__global__ void __launch_bounds__(block_size)
    sum_moments(Activations shape, int columns, const T* input, float* partials, float* moments) {
  const Tile<Width> tile(shape, columns);
  Pack<Width> sums{};
  Pack<Width> squares{};
  if (tile.inside()) {
    Pack<Width> pivot;
    for (int i = 0; i < Width; ++i) {
      pivot[i] = choose_pivot(
          shape.rows, [&](int64_t row) { return load<Width>(input + tile.offset(row))[i]; });
    }
    if (blockIdx.y == 0 && static_cast<int>(threadIdx.x) < columns) {
      float* own = moments + int64_t{blockIdx.z} * Moments::rows * shape.channels + tile.channel();
      for (int i = 0; i < Width; ++i) {
        own[Moments::pivot * shape.channels + i] = pivot[i];
        own[Moments::count * shape.channels + i] = static_cast<float>(shape.rows);
      }
    }
    tile.for_each_row([&](int64_t at, unsigned /*row*/) {
      const Pack<Width> x = load<Width>(input + at);
      for (int i = 0; i < Width; ++i) {
        sums[i] += x[i] - pivot[i];
        squares[i] += (x[i] - pivot[i]) * (x[i] - pivot[i]);
      }
    });
  }
  tile.write_sums(sums, squares, partials);
}

// From `partials` [slices, parts, 2, channels] to the first two of each slice's `rows` rows in
// `sums`. The thread that writes a channel's is the one that then finishes it. There are few
// blocks, so each may have all the registers that it needs.
template <typename Job>
__global__ void __launch_bounds__(block_size, 1)
    add_parts(const float* partials, int64_t parts, int64_t rows, float* sums,
              const __grid_constant__ Job job, bool finishes) {
  const int64_t channels = job.shape.channels;
  const int64_t channel = int64_t{blockIdx.x} * warp_size + lane_index();
  const bool writes = channel < channels && warp_index() == 0;
  for (int64_t slice = 0; slice < job.shape.slices; ++slice) {
    Pack<2> sum{};
    if (channel < channels) {
#pragma unroll 8
      for (int64_t part = warp_index(); part < parts; part += block_warps) {
        for (int i = 0; i < 2; ++i)
          sum[i] += partials[((slice * parts + part) * 2 + i) * channels + channel];
      }
    }
    for (int i = 0; i < 2; ++i) {
      sum[i] = AcrossWarps::reduce(sum[i], Add{});
      if (writes) sums[(slice * rows + i) * channels + channel] = sum[i];
    }
  }
  if (writes && finishes) finish_channel(job, channel);
}

template <typename Job>
__global__ void __launch_bounds__(block_size) finish_channels(const __grid_constant__ Job job) {
  const int64_t channel = int64_t{blockIdx.x} * block_size + threadIdx.x;
  if (channel < job.shape.channels) finish_channel(job, channel);
}

// A mask has a byte for each 16 of the activations, with a bit for each of these elements.
template <typename T>
constexpr unsigned bits_in_mask = 16 / sizeof(T);

template <typename T, int Width>
__global__ void __launch_bounds__(block_size) apply_affine(Affine job, int columns) {
  const Tile<Width> tile(job.shape, columns);
  if (!tile.inside()) return;
  const Pack<Width> scale = tile.constants(job.scale);
  const Pack<Width> shift = tile.constants(job.shift);
  const auto* residual = static_cast<const T*>(job.residual);
  tile.for_each_row([&](int64_t at, unsigned /*row*/) {
    Pack<Width> y = load<Width>(static_cast<const T*>(job.input) + at);
    const Pack<Width> added = residual ? load<Width>(residual + at) : Pack<Width>{};
    unsigned stopped = 0;
    for (int i = 0; i < Width; ++i) {
      y[i] = fmaf(y[i], scale[i], shift[i]) + added[i];
      if (y[i] <= 0) stopped |= 1U << i;
      if (job.relu && y[i] < 0) y[i] = 0;
    }
    if (job.mask) job.mask[static_cast<uint64_t>(at) / bits_in_mask<T>] = stopped;
    store(y, static_cast<T*>(job.output) + at);
  });
}

// Reads a pack of the input, and its output's gradient through the ReLU.
template <typename T, int Width>
struct Incoming {
  Pack<Width> scale;
  Pack<Width> shift;

  __device__ Incoming(const Backward& job, const Tile<Width>& tile)
      : scale(tile.constants(kept(job, Statistics::scale))),
        shift(tile.constants(kept(job, Statistics::shift))) {}

  __device__ void read(const Backward& job, int64_t at, Pack<Width>& x, Pack<Width>& g) const {
    x = load<Width>(static_cast<const T*>(job.input) + at);
    g = load<Width>(static_cast<const T*>(job.output_gradient) + at);
    if (job.branch_gradient) {
      const Pack<Width> added = load<Width>(static_cast<const T*>(job.branch_gradient) + at);
      for (int i = 0; i < Width; ++i) g[i] += added[i];
    }
    if (!job.relu) return;
    unsigned stopped = 0;
    if (job.mask) {
      const auto place = static_cast<uint64_t>(at);
      stopped = job.mask[place / bits_in_mask<T>] >> place % bits_in_mask<T>;
    } else if (job.output) {
      const Pack<Width> y = load<Width>(static_cast<const T*>(job.output) + at);
      for (int i = 0; i < Width; ++i) stopped |= unsigned{y[i] <= 0} << i;
    } else {
      for (int i = 0; i < Width; ++i) stopped |= unsigned{fmaf(x[i], scale[i], shift[i]) <= 0} << i;
    }
    for (int i = 0; i < Width; ++i) {
      if (stopped >> i & 1) g[i] = 0;
    }
  }
};

template <typename T, int Width>
__global__ void __launch_bounds__(block_size)
    sum_gradients(Backward job, int columns, float* partials) {
  const Tile<Width> tile(job.shape, columns);
  Pack<Width> sums{};
  Pack<Width> products{};
  if (tile.inside()) {
    const Incoming<T, Width> incoming(job, tile);
    const Pack<Width> mean = tile.constants(kept(job, Statistics::mean));
    tile.for_each_row([&](int64_t at, unsigned /*row*/) {
      Pack<Width> x;
      Pack<Width> g;
      incoming.read(job, at, x, g);
      if (job.masked_gradient) store(g, static_cast<T*>(job.masked_gradient) + at);
      for (int i = 0; i < Width; ++i) {
        sums[i] += g[i];
        products[i] += g[i] * (x[i] - mean[i]);
      }
    });
  }
  tile.write_sums(sums, products, partials);
}

// Without the second bound, ptxas spills for sm_120 so as to fit a fourth block.
template <typename T, int Width>
__global__ void __launch_bounds__(block_size, 2)
    write_gradient(Backward job, int columns, const float* slopes, const float* offsets,
                   T* gradient) {
  const Tile<Width> tile(job.shape, columns);
  if (!tile.inside()) return;
  const Incoming<T, Width> incoming(job, tile);
  const Pack<Width> slope = tile.constants(slopes);
  const Pack<Width> offset = tile.constants(offsets);
  tile.for_each_row([&](int64_t at, unsigned /*row*/) {
    Pack<Width> x;
    Pack<Width> g;
    incoming.read(job, at, x, g);
    for (int i = 0; i < Width; ++i) g[i] = g[i] * incoming.scale[i] + (x[i] * slope[i] + offset[i]);
    store(g, gradient + at);
  });
}

// Runs `sum(partials)`, then adds up its parts into the first two of each slice's `rows` rows.
template <typename Job, typename Sum>
void sum_in_parts(Context& context, const Activations& shape, const Grid& grid, int64_t rows,
                  float* sums, const Job* then, const Sum& sum) {
  float* partials = context.scratch(shape.slices * grid.blocks.y * 2 * shape.channels);
  sum(partials);
  Job job = then ? *then : Job{};
  job.shape = shape;
  launch(context, add_parts<Job>, dim3(divide_up(shape.channels, warp_size)), block_size, partials,
         grid.blocks.y, rows, sums, job, then != nullptr);
}

void moments(Context& context, const Activations& shape, const void* input, float* result,
             const FinishForward* then) {
  const auto run = [&](auto element, auto width) {
    using T = decltype(element);
    const auto kernel = sum_moments<T, width.value>;
    const Grid grid(shape, width);
    sum_in_parts(context, shape, grid, Moments::rows, result, then, [&](float* partials) {
      launch(context, kernel, grid.blocks, block_size, shape, grid.columns,
             static_cast<const T*>(input), partials, result);
    });
  };
  with_type_and_width(shape.type, shape.channels, run, input);
}

template <typename Job>
void finish(Context& context, const Job& job) {
  launch(context, finish_channels<Job>, dim3(divide_up(job.shape.channels, block_size)), block_size,
         job);
}

// Only a thread that holds 16 bytes has a byte of the mask to itself.
int64_t mask_bytes(const Affine& job) {
  const Activations& shape = job.shape;
  int64_t bytes = 0;
  const auto count = [&](auto /*element*/, auto width) {
    if (width > 1) bytes = shape.slices * shape.rows * shape.channels / width;
  };
  with_type_and_width(shape.type, shape.channels, count, job.input, job.residual, job.output);
  return bytes;
}

void affine(Context& context, const Affine& job) {
  const auto run = [&](auto element, auto width) {
    const Grid grid(job.shape, width);
    launch(context, apply_affine<decltype(element), width.value>, grid.blocks, block_size, job,
           grid.columns);
  };
  with_type_and_width(job.shape.type, job.shape.channels, run, job.input, job.residual, job.output);
}

void gradient_sums(Context& context, const Backward& job, float* sums, const FinishBackward* then) {
  const auto run = [&](auto element, auto width) {
    const auto kernel = sum_gradients<decltype(element), width.value>;
    const Grid grid(job.shape, width);
    sum_in_parts(context, job.shape, grid, 2, sums, then, [&](float* partials) {
      launch(context, kernel, grid.blocks, block_size, job, grid.columns, partials);
    });
  };
  with_type_and_width(job.shape.type, job.shape.channels, run, job.input, job.output_gradient,
                      job.branch_gradient, job.output, job.masked_gradient);
}

void input_gradient(Context& context, const Backward& job, const float* slopes,
                    const float* offsets, void* gradient) {
  const auto run = [&](auto element, auto width) {
    using T = decltype(element);
    const Grid grid(job.shape, width);
    launch(context, write_gradient<T, width.value>, grid.blocks, block_size, job, grid.columns,
           slopes, offsets, static_cast<T*>(gradient));
  };
  with_type_and_width(job.shape.type, job.shape.channels, run, job.input, job.output_gradient,
                      gradient);
}

}  // namespace

BatchNormBody cuda_batch_norm() {
  return {moments,       finish<FinishForward>,  mask_bytes,    affine,
          gradient_sums, finish<FinishBackward>, input_gradient};
}

}  // namespace swav::kernels
