#pragma once

#include <immintrin.h>

#include "kernels/convolution/convolution.h"
#include "kernels/convolution/prefetcher.h"

#define SWAV_BF16 __attribute__((target("avx512f,avx512bw,avx512vl,avx512bf16")))

namespace swav::kernels::bf16 {

using Half = uint16_t;  // a bfloat16
using Pair = uint32_t;  // two, which one instruction multiplies with another two and sums

constexpr int64_t lanes = 16;

// A matrix of float32 sums in registers.
template <int Rows, int Vectors>
struct Tile {
  __m512 sums[Rows][Vectors];

  template <typename Visit>
  SWAV_BF16 [[gnu::always_inline]] void for_each(const Visit& visit) {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      SWAV_UNROLL for (int vector = 0; vector < Vectors; ++vector)
          visit(sums[row][vector], row, vector * lanes);
    }
  }

  // Adds the outer product of a column, whose pairs `left(row)` points to, and the row `right`.
  template <typename Left>
  SWAV_BF16 [[gnu::always_inline]] void add(const Left& left, const Pair* right) {
    __m512bh columns[Vectors];
    SWAV_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
      columns[vector] = reinterpret_cast<__m512bh>(_mm512_loadu_si512(right + vector * lanes));
    }
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      int32_t bits = 0;
      __builtin_memcpy(&bits, left(row), sizeof bits);
      const auto pair = reinterpret_cast<__m512bh>(_mm512_set1_epi32(bits));
      SWAV_UNROLL for (int vector = 0; vector < Vectors; ++vector) {
        sums[row][vector] = _mm512_dpbf16_ps(sums[row][vector], columns[vector], pair);
      }
    }
  }
};

// Calls add(i) for each i below `count`, and fetches a line at every second turn.
template <typename Add>
[[gnu::always_inline]] SWAV_BF16 inline void inner_loop(int64_t count, Prefetcher& ahead,
                                                        const Add& add) {
  int64_t i = 0;
  for (; i + 1 < count; i += 2) {
    ahead.fetch_line();
    add(i);
    add(i + 1);
  }
  if (i < count) add(i);
}

// Sixteen pairs, each of one value from `first` and one from `second`.
SWAV_BF16 inline void interleave(__m256i first, __m256i second, Pair* pairs) {
  const __m512i high =
      _mm512_maskz_slli_epi32(0xffff, _mm512_maskz_cvtepu16_epi32(0xffff, second), 16);
  _mm512_storeu_si512(pairs, _mm512_or_si512(_mm512_maskz_cvtepu16_epi32(0xffff, first), high));
}

SWAV_BF16 inline __m512 to_floats(__m256i halves) {
  return reinterpret_cast<__m512>(
      _mm512_maskz_slli_epi32(0xffff, _mm512_maskz_cvtepu16_epi32(0xffff, halves), 16));
}

SWAV_BF16 inline __m256i to_halves(__m512 values) {
  return reinterpret_cast<__m256i>(_mm512_cvtneps_pbh(values));
}

}  // namespace swav::kernels::bf16
