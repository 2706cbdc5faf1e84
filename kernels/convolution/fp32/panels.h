#pragma once

#include <algorithm>
#include <cstdint>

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

// Draws the `part`th of `parts` of a map into the cache, a little at each step(). A task with few
// channels would otherwise wait for memory, since it jumps between rows.
class Prefetcher {
 public:
  Prefetcher(const void* map, int64_t values, int64_t part, int64_t parts, int64_t steps)
      : next_(static_cast<const float*>(map) + values * std::min(part, parts) / parts),
        end_(static_cast<const float*>(map) + values * std::min(part + 1, parts) / parts),
        stride_(((end_ - next_) / steps / panel + 1) * panel) {}

  [[gnu::always_inline]] void step() {
    for (const float* stop = next_ + std::min(stride_, end_ - next_); next_ < stop; next_ += panel)
      __builtin_prefetch(next_, 0, 2);
  }

 private:
  const float* next_;
  const float* end_;
  int64_t stride_;
};

// Uninitialised, aligned to a cache line, and this thread's until its next call.
float* thread_scratch(int64_t count);

}  // namespace swav::kernels::fp32
