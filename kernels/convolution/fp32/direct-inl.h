// Direct convolution. A packed filter is [panels of the channels written, taps, depth, panel].
// A part of bodies.cpp, included once for each vector width.
#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/convolution/fp32/filter_gradient-inl.h"
#include "kernels/convolution/product.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE::direct {

// The input of a task's pixels stays in the L2 cache while the filter streams past.
constexpr int64_t values_per_task = (is_wide ? 64 : 48) << 10;
constexpr int64_t least_pixels = is_wide ? 48 : 96;
constexpr int64_t most_pixels = 384;
constexpr int64_t most_panels = is_wide ? widest_tile : 16;  // of a task
constexpr int64_t filter_lead = 8;  // Wide vectors ask the L2 cache for rows this far ahead.

// What the next task takes. Wide vectors fetch the queue, and narrow ones the maps.
struct Ahead {
  NextMaps maps;
  std::array<Prefetcher, 3> queue;
};

// The filter's panels are `step` apart.
template <int Panels>
HWY_NOINLINE void multiply(const Product& product, const Region& region, int64_t share,
                           int64_t shares, const float* filter_panel, int64_t step,
                           const float* from, float* to, const Finisher finisher, Ahead& ahead) {
  constexpr int height = tile_rows(Panels);
  const Span channels{to - finisher.output, Panels * panel};
  std::array<const float*, height> reads;
  std::array<float*, height> writes;
  for (PixelRows<height> rows(product, region, share, shares);
       rows.next(from, to, reads, writes);) {
    if (!is_wide) ahead.maps.step();
    SWAV_UNROLL for (int row = 0; row < height; ++row) {
      SWAV_UNROLL for (int64_t i = 0; i < channels.count; i += panel) {
        if (!is_wide) __builtin_prefetch(writes[row] + i, 1);
        if (finisher.epilogue.residual) __builtin_prefetch(finisher.residual(writes[row]) + i);
      }
    }
    Prefetcher& due = is_wide ? first_due(ahead.queue) : ahead.queue[0];
    Prefetcher in_registers = due;
    Tile<height, Panels> tile;
    for (const auto& [first, offset, length] : region.stretches) {
      const float* filter = filter_panel + first * panel;
      inner_loop(offset, offset + length, in_registers,
                 [&](int64_t at) __attribute__((always_inline)) HWY_ATTR {
                   SWAV_UNROLL for (int i = 0; i < (is_wide ? Panels : 0); ++i) {
                     __builtin_prefetch(filter + i * step + filter_lead * panel);
                   }
                   tile.add([&](int row) { return reads[row] + at; }, filter, step);
                   filter += panel;
                 });
    }
    if (is_wide) due = in_registers;
    if (!finisher.epilogue.scale) {
      tile.store([&](int row) { return writes[row]; }, panel);
      continue;
    }
    HWY_ALIGN float sums[height][Panels * panel];
    tile.store([&](int row) { return sums[row]; }, panel);
    for (int row = 0; row < height; ++row) finisher.finish(sums[row], channels, writes[row]);
  }
}

inline void pack_filter(Context& context, const Convolution& shape, Direction direction,
                        const float* weight, void* packed) {
  const int64_t length = shape.taps() * shape.inputs;
  context.parallel(shape.outputs / panel, [&](int64_t task) {
    const float* rows = weight + task * panel * length;
    if (direction == Direction::forward) {
      float* columns = static_cast<float*>(packed) + task * panel * length;
      for (int64_t at = 0; at < length; ++at) {
        for (int64_t i = 0; i < panel; ++i) columns[at * panel + i] = rows[i * length + at];
      }
      return;
    }
    for (int64_t at = 0; at < length; at += panel) {
      const int64_t block = at % shape.inputs / panel * shape.taps() + at / shape.inputs;
      float* target = static_cast<float*>(packed) + (block * shape.outputs + task * panel) * panel;
      for (int64_t i = 0; i < panel; ++i)
        std::memcpy(target + i * panel, rows + i * length + at, panel * sizeof(float));
    }
  });
}

inline void convolve(Context& context, const Convolution& shape, Direction direction,
                     const void* packed, const void* from, void* to, const Epilogue& epilogue) {
  const auto* filter = static_cast<const float*>(packed);
  const auto* input = static_cast<const float*>(from);
  auto* output = static_cast<float*>(to);
  const Finisher finisher{epilogue, output};
  const Product product(shape, direction);
  const int64_t shares =
      product.shares_of(std::clamp(values_per_task / product.depth, least_pixels, most_pixels));
  const int64_t panels = product.channels / panel;
  const int64_t groups = divide_up(panels, most_panels);
  const auto boundary = [&](int64_t group) {
    return std::min(divide_up(panels, widest_tile) * group / groups * widest_tile, panels);
  };
  const int64_t step = shape.taps() * product.depth * panel;
  const int64_t read = product.images * product.image_read;
  const int64_t written = product.images * product.image_written;
  const int64_t pixels = written / product.channels;
  const auto sources_of = [&](int64_t task) -> std::array<Prefetcher, 3> {
    if (!is_wide) return {};
    const int64_t first = boundary(task % groups) * panel;
    const Span channels{first, boundary(task % groups + 1) * panel - first};
    return task_sources(product, shape.taps(), task / groups, shares, channels, filter, input,
                        output);
  };
  context.parallel(shares * groups, [&](int64_t task) {
    const int64_t group = task % groups;
    const int64_t next = groups == 1 ? task + 1 : shares;
    Ahead ahead{{Prefetcher::of_part(input, read, next, shares),
                 Prefetcher::of_part(output, written, next, shares),
                 count_tiles(pixels / shares, product.channels)},
                sources_of(task + 1)};
    for_each_strip(boundary(group), boundary(group + 1), [&](int64_t first, auto count) {
      for (const Region& region : product.regions) {
        multiply<count>(product, region, task / groups, shares, filter + first * step, step, input,
                        output + first * panel, finisher, ahead);
      }
    });
  });
}

inline int64_t packed_bytes(const Convolution& shape) { return shape.weights() * 4; }

constexpr Convolver convolver = {packed_bytes, pack_filter, convolve, gradient_parts,
                                 filter_gradient};

}  // namespace swav::kernels::fp32::HWY_NAMESPACE::direct
HWY_AFTER_NAMESPACE();
