// A part of bodies.cpp, included once for each vector width.
#include <algorithm>
#include <type_traits>

#include "kernels/convolution/convolution.h"
#include "kernels/convolution/fp32/panels.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr int64_t lanes = hn::MaxLanes(Floats());
constexpr bool is_wide = lanes == panel;  // with 32 registers, and not 16

// A tile has 6 rows of 16 channels with AVX2. With AVX-512 it has 6 of 64, or 12 of 32 or 16.
constexpr int widest_tile = is_wide ? 4 : 1;  // in panels
constexpr int tile_rows(int panels) { return panels == widest_tile ? 6 : 12; }

// About how many tiles cover a matrix, which paces NextMaps.
inline int64_t count_tiles(int64_t rows, int64_t channels) {
  const int panels = std::min<int64_t>(channels / panel, widest_tile);
  return rows * channels / (tile_rows(panels) * panels * panel) + 1;
}

// A matrix of sums in registers. Its shape does not change the order of any sum.
template <int Rows, int Panels>
class Tile {
 public:
  HWY_INLINE Tile() {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      SWAV_UNROLL for (int i = 0; i < vectors; ++i) sums_[row][i] = hn::Zero(Floats());
    }
  }

  // Adds the outer product of a column, whose values `left(row)` points to, and the row `right`,
  // whose panels are `step` apart.
  template <typename Left>
  HWY_INLINE void add(const Left& left, const float* right, int64_t step) {
    Vector values[vectors];
    SWAV_UNROLL for (int i = 0; i < vectors; ++i) {
      values[i] = hn::LoadU(Floats(), right + offset(i, step));
    }
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      const Vector factor = hn::Set(Floats(), *left(row));
      SWAV_UNROLL for (int i = 0; i < vectors; ++i) {
        sums_[row][i] = hn::MulAdd(factor, values[i], sums_[row][i]);
      }
    }
  }

  template <typename Place>
  HWY_INLINE void store(const Place& place, int64_t step) const {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      float* first = place(row);
      SWAV_UNROLL for (int i = 0; i < vectors; ++i) {
        hn::StoreU(sums_[row][i], Floats(), first + offset(i, step));
      }
    }
  }

  HWY_INLINE void add_to(float* totals, int64_t pitch) const {
    SWAV_UNROLL for (int row = 0; row < Rows; ++row) {
      SWAV_UNROLL for (int i = 0; i < vectors; ++i) {
        float* total = totals + row * pitch + i * lanes;
        hn::StoreU(hn::Add(sums_[row][i], hn::LoadU(Floats(), total)), Floats(), total);
      }
    }
  }

 private:
  static constexpr int vectors = Panels * panel / lanes;

  static constexpr int64_t offset(int vector, int64_t step) {
    return vector * lanes / panel * step + vector * lanes % panel;
  }

  Vector sums_[Rows][vectors];
};

// Covers the panels from `first` to `end` with the widest tiles that fit. Calls
// visit(first panel, number of panels as a constant) for each.
template <int Panels = widest_tile, typename Visit>
void for_each_strip(int64_t first, int64_t end, const Visit& visit) {
  for (; first + Panels <= end; first += Panels)
    visit(first, std::integral_constant<int, Panels>());
  if constexpr (Panels > 1) for_each_strip<Panels / 2>(first, end, visit);
}

// Calls add(i) from `first` to `end`. With wide vectors the loop has room to fetch a line at every
// second turn, which hides the wait for memory better than a burst between tiles.
template <typename Add>
HWY_INLINE void inner_loop(int64_t first, int64_t end, Prefetcher& ahead, const Add& add) {
  if constexpr (is_wide) {
    for (; first + 1 < end; first += 2) {
      ahead.fetch_line();
      add(first);
      add(first + 1);
    }
    if (first < end) add(first);
  } else {
    _Pragma("GCC unroll 2") for (; first < end; ++first) add(first);
  }
}

// One tile of `Rows` outputs, and then one for each of `Others`.
template <int Panels, int Rows, int... Others>
HWY_INLINE void add_rows(const float* left, const int32_t* rows, const float* right, int64_t step,
                         int64_t count, float* sums, int64_t pitch, Prefetcher& ahead) {
  Tile<Rows, Panels> tile;
  inner_loop(0, count, ahead, [&](int64_t i) __attribute__((always_inline)) HWY_ATTR {
    const float* column = left + rows[i] * panel;
    tile.add([&](int row) { return column + row; }, right + i * panel, step);
  });
  tile.add_to(sums, pitch);
  if constexpr (sizeof...(Others) > 0) {
    add_rows<Panels, Others...>(left + Rows, rows, right, step, count, sums + Rows * pitch, pitch,
                                ahead);
  }
}

template <int Panels>
HWY_NOINLINE void add_panels(const float* left, const int32_t* rows, const float* right,
                             int64_t step, int64_t count, float* sums, int64_t pitch,
                             Prefetcher& due) {
  Prefetcher ahead = due;  // A copy stays in registers.
  if constexpr (Panels == widest_tile) {
    add_rows<Panels, 6, 5, 5>(left, rows, right, step, count, sums, pitch, ahead);
  } else {
    add_rows<Panels, 8, 8>(left, rows, right, step, count, sums, pitch, ahead);
  }
  due = ahead;
}

// sums[output, input] += the sum over i below `count` of left[rows[i], output] * right[i, input].
// Both are panels_of(`capacity`), and `sums` has rows of `pitch`.
inline void add_outer_products(const float* left, const int32_t* rows, const float* right,
                               int64_t capacity, int64_t count, int64_t outputs, int64_t inputs,
                               float* sums, int64_t pitch, std::span<Prefetcher> queue) {
  const int64_t step = panels_of(capacity).panel;
  const auto add = [&](int64_t output, int64_t first, auto panels) {
    add_panels<panels>(left + output / panel * step, rows, right + first * step, step, count,
                       sums + output * pitch + first * panel, pitch, first_due(queue));
  };
  if constexpr (is_wide) {
    // The strip is the larger side, so it is the one that stays in the L1 cache.
    for_each_strip(0, inputs / panel, [&](int64_t first, auto panels) {
      for (int64_t output = 0; output < outputs; output += panel) add(output, first, panels);
    });
  } else {
    for (int64_t output = 0; output < outputs; output += panel)
      for_each_strip(0, inputs / panel,
                     [&](int64_t first, auto panels) { add(output, first, panels); });
  }
}

}  // namespace swav::kernels::fp32::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
