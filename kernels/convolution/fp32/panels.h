#pragma once

#include <cstdint>

#include "kernels/convolution/prefetcher.h"

// How the float32 convolutions lay out and fetch their matrices, at any vector width.
namespace swav::kernels::fp32 {

constexpr int64_t panel = 16;  // channels, which fill a cache line

// Where the value of [row, channel] is: at row * `row` + channel / 16 * `panel` + channel % 16.
struct Pitch {
  int64_t row;
  int64_t panel;
};

// The rows of a matrix in panels, with an odd line that keeps those out of each other's cache sets.
constexpr Pitch panels_of(int64_t rows) { return {panel, (rows + 1) * panel}; }

// The parts of the input and the output that the next task takes, fetched a burst at each step().
// A task with few channels would otherwise wait for memory, since it jumps between rows.
class NextMaps {
 public:
  NextMaps(const Prefetcher& input, const Prefetcher& output, int64_t steps)
      : input_(input),
        output_(output),
        reads_(input.lines_for_each_of(steps)),
        writes_(output.lines_for_each_of(steps)) {}

  [[gnu::always_inline]] void step() {
    input_.fetch_lines(reads_);
    output_.fetch_lines(writes_);
  }

 private:
  Prefetcher input_;
  Prefetcher output_;
  int64_t reads_;
  int64_t writes_;
};

// From [rows, columns] to [columns, rows].
inline void transpose(const float* from, int64_t rows, int64_t columns, float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column)
      to[column * rows + row] = from[row * columns + column];
  }
}

// Uninitialised, aligned to a cache line, and this thread's until its next call.
float* thread_scratch(int64_t count);

}  // namespace swav::kernels::fp32
