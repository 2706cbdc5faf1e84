#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include <immintrin.h>

#include "kernels/convolution/convolution.h"

#define SWAV_AVX2 __attribute__((target("avx2,fma")))

namespace swav::kernels::fp32 {

constexpr int64_t lanes = 8;
constexpr int64_t panel = 2 * lanes;  // the columns of a tile
constexpr int tile_rows = 6;          // as many as the registers hold

// A matrix of sums in registers.
template <int Rows>
class Tile {
 public:
  SWAV_AVX2 [[gnu::always_inline]] Tile() {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) low_[row] = high_[row] = _mm256_setzero_ps();
  }

  // Adds the outer product of a column, whose values `left(row)` points to, and the row `right`.
  template <typename Left>
  SWAV_AVX2 [[gnu::always_inline]] void add(const Left& left, const float* right) {
    const __m256 low = _mm256_loadu_ps(right);
    const __m256 high = _mm256_loadu_ps(right + lanes);
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      const __m256 factor = _mm256_set1_ps(*left(row));
      low_[row] = _mm256_fmadd_ps(factor, low, low_[row]);
      high_[row] = _mm256_fmadd_ps(factor, high, high_[row]);
    }
  }

  template <typename Place>
  SWAV_AVX2 [[gnu::always_inline]] void store(const Place& place) const {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      _mm256_storeu_ps(place(row), low_[row]);
      _mm256_storeu_ps(place(row) + lanes, high_[row]);
    }
  }

  SWAV_AVX2 [[gnu::always_inline]] void add_to(float* totals, int64_t pitch) const {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      float* total = totals + row * pitch;
      _mm256_storeu_ps(total, low_[row] + _mm256_loadu_ps(total));
      _mm256_storeu_ps(total + lanes, high_[row] + _mm256_loadu_ps(total + lanes));
    }
  }

 private:
  __m256 low_[Rows];
  __m256 high_[Rows];
};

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

// Where the value of [row, channel] is: at row * `row` + channel / 16 * `panel` + channel % 16.
struct Pitch {
  int64_t row;
  int64_t panel;
};

// The rows of a matrix in panels, with an odd line that keeps those out of each other's cache sets.
constexpr Pitch panels_of(int64_t rows) { return {panel, (rows + 1) * panel}; }

// sums[output, input] += the sum over i below `count` of left[rows[i], output] * right[i, input].
// Both are panels_of(`capacity`), and `sums` has rows of `pitch`.
void add_outer_products(const float* left, const int32_t* rows, const float* right,
                        int64_t capacity, int64_t count, int64_t outputs, int64_t inputs,
                        float* sums, int64_t pitch);

}  // namespace swav::kernels::fp32
