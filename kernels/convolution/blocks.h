#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "kernels/convolution/convolution.h"

namespace swav::kernels {

struct Span {
  int64_t begin;
  int64_t count;
};

// One task's share of a filter's gradient, which is a sum over rows such as pixels.
struct Block {
  Span rows;
  Span inputs;
  Span outputs;
};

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
