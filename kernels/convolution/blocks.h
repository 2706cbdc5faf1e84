#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "kernels/convolution/convolution.h"
#include "kernels/convolution/prefetcher.h"

namespace swav::kernels {

// One task's share of a filter's gradient, which is a sum over rows such as pixels.
struct Block {
  Span rows;
  Span inputs;
  Span outputs;
};

// Most of what a block reads for some output pixels, which are counted over all images.
template <typename T>
std::array<Prefetcher, 2> block_sources(const Convolution& shape, const Block& block, Span pixels,
                                        const T* input, const T* output_gradient) {
  const int64_t count = std::min(pixels.count, shape.output_pixels() - pixels.begin);
  if (count <= 0) return {};
  const int64_t height = shape.output_size(shape.height);
  const int64_t width = shape.output_size(shape.width);
  const auto centre = [&](int64_t pixel) {
    const int64_t y =
        pixel / (height * width) * shape.height + pixel / width % height * shape.stride;
    return input + (y * shape.width + pixel % width * shape.stride) * shape.inputs +
           block.inputs.begin;
  };
  const T* first = centre(pixels.begin);
  const int64_t apart = shape.inputs * (shape.kernel == 1 ? shape.stride : 1);
  const bool is_picture = shape.inputs % channel_multiple != 0;
  const int64_t read = is_picture ? 0 : (centre(pixels.begin + count - 1) - first) / apart + 1;
  return {Prefetcher(output_gradient + pixels.begin * shape.outputs + block.outputs.begin,
                     block.outputs.count, count, shape.outputs),
          Prefetcher(first, block.inputs.count, read, apart)};
}

// The power of two nearest below `wanted` whose partial gradients take little memory.
inline int64_t count_parts(const Convolution& shape, int64_t wanted) {
  constexpr int64_t most_parts = 64;
  constexpr int64_t most_partial_sums = 1 << 22;
  const int64_t fitting = std::min({wanted, most_parts, most_partial_sums / shape.weights()});
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(fitting, 1)));
}

// Calls work(part, block) in parallel, with `rows` cut into `parts` and the channels of either kind
// into blocks of at most `side`.
template <typename Work>
void for_each_block(Context& context, const Convolution& shape, int64_t side, int64_t rows,
                    int64_t parts, const Work& work) {
  const int64_t input_blocks = divide_up(shape.inputs, side);
  const int64_t blocks = input_blocks * divide_up(shape.outputs, side);
  const auto nth = [&](int64_t n, int64_t channels) {
    return Span{n * side, std::min(side, channels - n * side)};
  };
  context.parallel(parts * blocks, [&](int64_t task) {
    const int64_t part = task / blocks;
    const int64_t first = rows * part / parts;
    work(part, Block{{first, rows * (part + 1) / parts - first},
                     nth(task % input_blocks, shape.inputs),
                     nth(task % blocks / input_blocks, shape.outputs)});
  });
}

}  // namespace swav::kernels
