#include "kernels/cuda/reduce.cuh"
#include "kernels/pixel_loss/pixel_loss.h"

// The first pass keeps one number a pixel, the log of its softmax's denominator. In the second,
// each logit gathers its gradient from the pixels that it reaches, so no two threads add to one
// sum.

namespace swav::kernels {
namespace {

// Where the pixels of one axis lie among the cells of the logits.
struct Axis {
  int pixels;
  int cells;
  float step;
  float offset;

  Axis(int64_t length, int64_t cell_count, bool aligns_corners)
      : pixels(static_cast<int>(length)),
        cells(static_cast<int>(cell_count)),
        step(static_cast<float>(aligns_corners ? (cells - 1.0) / (pixels > 1 ? pixels - 1 : 1)
                                               : 1.0 * cells / pixels)),
        offset(aligns_corners ? 0 : (step - 1) / 2) {}

  __device__ float place(int pixel) const {
    return fminf(fmaxf(pixel * step + offset, 0), cells - 1);
  }

  // Bounds on the pixels that are less than one cell from `cell`.
  __device__ int begin(int cell) const {
    return cell == 0 ? 0 : static_cast<int>(fmaxf((cell - 1 - offset) / step, 0));
  }
  __device__ int end(int cell) const {
    return cell == cells - 1 ? pixels
                             : static_cast<int>(fminf((cell + 1 - offset) / step + 1, pixels));
  }

  __device__ int clamped(int cell) const { return cell < 0 ? 0 : cell < cells ? cell : cells - 1; }
};

__device__ float mix(float from, float to, float share) { return from + (to - from) * share; }

// One row of an image's pixels, between two rows of cells.
struct Line {
  const float* above;
  const float* below;
  float share;

  __device__ Line(const PixelLoss& job, int64_t image, const Axis& down, int y) {
    const int row = static_cast<int>(down.place(y));
    const int64_t pitch = job.columns * job.classes;
    above = job.logits + (image * job.rows + row) * pitch;
    below = job.logits + (image * job.rows + down.clamped(row + 1)) * pitch;
    share = down.place(y) - row;
  }

  __device__ float operator[](int64_t at) const { return mix(above[at], below[at], share); }
};

// A block for each row of pixels.
__global__ void __launch_bounds__(block_size)
    score_pixels(const __grid_constant__ PixelLoss job, Axis down, Axis across, float* log_sums,
                 float* line_losses) {
  const Line line(job, blockIdx.x / down.pixels, down, blockIdx.x % down.pixels);
  float loss = 0;
  for (int x = threadIdx.x; x < across.pixels; x += block_size) {
    const int64_t pixel = int64_t{blockIdx.x} * across.pixels + x;
    const int label = job.masks[pixel];
    if (label >= job.classes) continue;
    const int column = static_cast<int>(across.place(x));
    const auto logit = [&](int64_t number) {
      return mix(line[column * job.classes + number],
                 line[across.clamped(column + 1) * job.classes + number], across.place(x) - column);
    };
    ExpSum softmax;
    for (int64_t number = 0; number < job.classes; ++number) softmax.add(Pack<1>{logit(number)});
    log_sums[pixel] = softmax.log();
    loss += job.weights[label] * (softmax.log() - logit(label));
  }
  loss = Block::reduce(loss, Add{});
  if (threadIdx.x == 0) line_losses[blockIdx.x] = loss;
}

// A block for each image.
__global__ void __launch_bounds__(block_size)
    add_lines(const float* line_losses, int64_t lines, float* losses) {
  float loss = 0;
  for (int64_t y = threadIdx.x; y < lines; y += block_size)
    loss += line_losses[blockIdx.x * lines + y];
  loss = Block::reduce(loss, Add{});
  if (threadIdx.x == 0) losses[blockIdx.x] = loss;
}

// A thread for each logit.
__global__ void __launch_bounds__(block_size)
    gather_gradient(const __grid_constant__ PixelLoss job, Axis down, Axis across,
                    const float* log_sums) {
  const int64_t index = int64_t{blockIdx.x} * block_size + threadIdx.x;
  const int64_t cell = index / job.classes;
  const int64_t image = cell / job.columns / job.rows;
  if (image >= job.images) return;
  const int number = static_cast<int>(index % job.classes);
  const int column = static_cast<int>(cell % job.columns);
  const int row = static_cast<int>(cell / job.columns % job.rows);
  const int first_x = across.begin(column);
  const int end_x = across.end(column);
  float gradient = 0;
  for (int y = down.begin(row), end_y = down.end(row); y < end_y; ++y) {
    const Line line(job, image, down, y);
    const float left = line[across.clamped(column - 1) * job.classes + number];
    const float middle = line[column * job.classes + number];
    const float right = line[across.clamped(column + 1) * job.classes + number];
    float sum = 0;
    for (int x = first_x; x < end_x; ++x) {
      const int64_t pixel = (image * down.pixels + y) * across.pixels + x;
      const int label = job.masks[pixel];
      const float away = across.place(x) - column;
      if (label >= job.classes || fabsf(away) >= 1) continue;
      const float logit = mix(middle, away < 0 ? left : right, fabsf(away));
      const float slope = __expf(logit - log_sums[pixel]) - (label == number ? 1 : 0);
      sum += (1 - fabsf(away)) * job.weights[label] * slope;
    }
    gradient += fmaxf(1 - fabsf(down.place(y) - row), 0) * sum;
  }
  job.gradient[index] = gradient;
}

void run(Context& context, const PixelLoss& job) {
  const Axis down(job.height, job.rows, job.aligns_corners);
  const Axis across(job.width, job.columns, job.aligns_corners);
  const int64_t lines = job.images * job.height;
  float* log_sums = context.scratch(lines * job.width);
  float* line_losses = context.scratch(lines);
  launch(context, score_pixels, dim3(lines), block_size, job, down, across, log_sums, line_losses);
  launch(context, add_lines, dim3(job.images), block_size, line_losses, job.height, job.losses);
  const int64_t logits = job.images * job.rows * job.columns * job.classes;
  launch(context, gather_gradient, dim3(divide_up(logits, block_size)), block_size, job, down,
         across, log_sums);
}

}  // namespace

PixelLossBody cuda_pixel_loss() { return run; }

}  // namespace swav::kernels
