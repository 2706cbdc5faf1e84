#include "kernels/batch_norm/tile.cuh"
#include "kernels/max_pool/max_pool.h"

namespace swav::kernels {
namespace {

// Where a row of this block's slice lies, among maps of that size.
struct Pixel {
  int64_t image;  // counted over all slices
  int y;
  int x;

  __device__ Pixel(const Activations& shape, unsigned row, unsigned height, unsigned width)
      : image(blockIdx.z * (static_cast<unsigned>(shape.rows) / (height * width)) +
              row / width / height),
        y(row / width % height),
        x(row % width) {}
};

template <typename T, int Width>
__global__ void __launch_bounds__(block_size)
    choose_largest(MaxPool job, Activations shape, int columns, T* output) {
  const Tile<Width> tile(shape, columns);
  if (!tile.inside()) return;
  Pack<Width> sign = job.scale ? tile.constants(job.scale) : Pack<Width>{};
  for (int i = 0; i < Width; ++i) sign[i] = copysignf(1, sign[i]);
  const int height = job.height;
  const int width = job.width;
  tile.for_each_row([&](int64_t at, unsigned row) {
    const Pixel pixel(shape, row, pooled(height), pooled(width));
    const T* image = static_cast<const T*>(job.input) +
                     pixel.image * height * width * shape.channels + tile.channel();
    Pack<Width> best;
    Pack<Width> choice;
    for (int i = 0; i < Width; ++i) {
      best[i] = -INFINITY;
      choice[i] = (pixel.y == 0 ? 3 : 0) + (pixel.x == 0 ? 1 : 0);
    }
#pragma unroll
    for (int tap = 0; tap < 9; ++tap) {
      const int y = 2 * pixel.y + tap / 3 - 1;
      const int x = 2 * pixel.x + tap % 3 - 1;
      if (y < 0 || y >= height || x < 0 || x >= width) continue;
      const Pack<Width> values = load<Width>(image + (y * width + x) * shape.channels);
      for (int i = 0; i < Width; ++i) {
        const float value = values[i] * sign[i];
        const bool wins = value > best[i] || value != value;
        best[i] = wins ? value : best[i];
        choice[i] = wins ? tap : choice[i];
      }
    }
    for (int i = 0; i < Width; ++i) best[i] *= sign[i];
    store(best, output + at);
    store(choice, job.choices + at);
  });
}

// An input pixel lies in one window along an axis where its coordinate is even, and else in two.
template <typename T, int Width>
__global__ void __launch_bounds__(block_size)
    spread_gradient(MaxPool job, int columns, const T* incoming, const float* slopes,
                    const float* offsets, T* gradient) {
  const Tile<Width> tile(job.shape, columns);
  if (!tile.inside()) return;
  const Pack<Width> scale = job.scale ? tile.constants(job.scale) : Pack<Width>{};
  const Pack<Width> slope = job.scale ? tile.constants(slopes) : Pack<Width>{};
  const Pack<Width> offset = job.scale ? tile.constants(offsets) : Pack<Width>{};
  const int height = pooled(job.height);
  const int width = pooled(job.width);
  tile.for_each_row([&](int64_t at, unsigned row) {
    const Pixel pixel(job.shape, row, job.height, job.width);
    Pack<Width> sum{};
#pragma unroll
    for (int window = 0; window < 4; ++window) {
      const int y = pixel.y / 2 + window / 2;
      const int x = pixel.x / 2 + window % 2;
      if (2 * y > pixel.y + 1 || y >= height || 2 * x > pixel.x + 1 || x >= width) continue;
      const int64_t from =
          ((pixel.image * height + y) * width + x) * job.shape.channels + tile.channel();
      const float own = 3 * (pixel.y - 2 * y + 1) + pixel.x - 2 * x + 1;
      const Pack<Width> choice = load<Width>(job.choices + from);
      const Pack<Width> g = load<Width>(incoming + from);
      for (int i = 0; i < Width; ++i) sum[i] += choice[i] == own ? g[i] : 0;
    }
    if (job.scale) {
      const Pack<Width> x = load<Width>(static_cast<const T*>(job.input) + at);
      for (int i = 0; i < Width; ++i) sum[i] = sum[i] * scale[i] + (x[i] * slope[i] + offset[i]);
    }
    store(sum, gradient + at);
  });
}

void forward(Context& context, const MaxPool& job, void* output) {
  const Activations shape = job.output_shape();
  const auto run = [&](auto element, auto width) {
    using T = decltype(element);
    const Grid grid(shape, width);
    launch(context, choose_largest<T, width.value>, grid.blocks, block_size, job, shape,
           grid.columns, static_cast<T*>(output));
  };
  with_type_and_width(shape.type, shape.channels, run, job.input, job.choices, output);
}

void backward(Context& context, const MaxPool& job, const void* incoming, const float* slopes,
              const float* offsets, void* gradient) {
  const auto run = [&](auto element, auto width) {
    using T = decltype(element);
    const Grid grid(job.shape, width);
    launch(context, spread_gradient<T, width.value>, grid.blocks, block_size, job, grid.columns,
           static_cast<const T*>(incoming), slopes, offsets, static_cast<T*>(gradient));
  };
  with_type_and_width(job.shape.type, job.shape.channels, run, job.input, job.choices, incoming,
                      gradient);
}

}  // namespace

MaxPoolBody cuda_max_pool() { return {forward, backward}; }

}  // namespace swav::kernels
