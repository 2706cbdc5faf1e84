// A 3x3 convolution as 36 matrix products over patches of 4x4 pixels, which takes a quarter of the
// multiplications. A packed filter is [panels of the channels written, 36, depth, panel].
// A part of bodies.cpp, included once for each vector width.
#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/convolution/blocks.h"
#include "kernels/convolution/fp32/panels.h"
#include "kernels/convolution/fp32/transforms.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE::winograd {

constexpr int64_t planes = 36;
constexpr int64_t patches_per_task = 24;
static_assert(patches_per_task % tile_rows(1) == 0 &&
              patches_per_task % tile_rows(widest_tile) == 0);
constexpr int64_t chunk = 64;  // patches that the filter's gradient sums at once
constexpr int64_t patches_per_part = 256;
constexpr int64_t block_side = is_wide ? 64 : 128;

// Unrolled, so that zeros and ones cost nothing.
template <size_t Size>
HWY_INLINE Vector weigh(const std::array<float, Size>& weights, const Vector* values) {
  Vector sum = hn::Zero(Floats());
  bool is_first = true;
  SWAV_UNROLL for (size_t i = 0; i < Size; ++i) {
    if (weights[i] == 0) continue;
    const Vector term = hn::Mul(hn::Set(Floats(), weights[i]), values[i]);
    sum = is_first ? term : hn::Add(sum, term);
    is_first = false;
  }
  return sum;
}

// M X Mᵀ for a vector of channels. source(i, j) and target(i, j) point to their values.
template <const auto& M, typename Source, typename Target>
HWY_INLINE void transform(const Source& source, const Target& target) {
  constexpr int rows = M.size();
  constexpr int columns = M[0].size();
  Vector half[rows][columns];
  SWAV_UNROLL for (int j = 0; j < columns; ++j) {
    Vector column[columns];
    SWAV_UNROLL for (int i = 0; i < columns; ++i) column[i] = hn::LoadU(Floats(), source(i, j));
    SWAV_UNROLL for (int i = 0; i < rows; ++i) half[i][j] = weigh(M[i], column);
  }
  SWAV_UNROLL for (int i = 0; i < rows; ++i) {
    SWAV_UNROLL for (int j = 0; j < rows; ++j) {
      hn::StoreU(weigh(M[j], half[i]), Floats(), target(i, j));
    }
  }
}

inline int64_t patch_count(const Convolution& shape) {
  return shape.images * divide_up(shape.height, 4) * divide_up(shape.width, 4);
}

// The pixels of a patch, with a halo of one if `Side` is 6. Those beyond the image are `outside`.
template <int Side, typename T>
std::array<T*, Side * Side> pixels_of(const Convolution& shape, int64_t patch, T* map,
                                      int64_t channels, T* outside) {
  const int64_t down = divide_up(shape.height, 4);
  const int64_t across = divide_up(shape.width, 4);
  const int64_t top = patch / across % down * 4 - (Side - 4) / 2;
  const int64_t left = patch % across * 4 - (Side - 4) / 2;
  T* image = map + patch / (down * across) * shape.height * shape.width * channels;
  std::array<T*, Side * Side> pixels;
  for (int64_t y = top, i = 0; y < top + Side; ++y) {
    for (int64_t x = left; x < left + Side; ++x, ++i) {
      const bool is_inside = y >= 0 && y < shape.height && x >= 0 && x < shape.width;
      pixels[i] = is_inside ? image + (y * shape.width + x) * channels : outside;
    }
  }
  return pixels;
}

// 36 matrices [patches, channels].
struct Planes {
  float* values;
  Pitch pitch;
  int64_t plane;

  float* at(int64_t number, int64_t row, int64_t channel) const {
    return values + number * plane + row * pitch.row + channel / panel * pitch.panel +
           channel % panel;
  }
};

// From some channels of some patches of a map. `zeros` has as many as are taken.
template <const auto& M>
void spread(const Convolution& shape, const float* map, int64_t all_channels, Span patches,
            Span channels, const float* zeros, const Planes& to) {
  constexpr int side = M[0].size();
  for (int64_t row = 0; row < patches.count; ++row) {
    const auto pixels =
        pixels_of<side>(shape, patches.begin + row, map + channels.begin, all_channels, zeros);
    for (int64_t channel = 0; channel < channels.count; channel += lanes) {
      float* first = to.at(0, row, channel);
      const int64_t plane = to.plane;
      transform<M>([&](int i, int j) { return pixels[i * side + j] + channel; },
                   [&](int i, int j) { return first + (i * 6 + j) * plane; });
    }
  }
}

// The products of one strip are [36, panels, patches_per_task, panel].
constexpr Pitch product_pitch = panels_of(patches_per_task);
constexpr int64_t product_plane = (widest_tile * product_pitch.panel) | panel;

// The rows of `inputs` are contiguous.
template <int Panels>
HWY_NOINLINE void multiply(const Planes& inputs, int64_t patches, int64_t depth,
                           const float* filter, float* products, NextMaps& ahead) {
  constexpr int rows = tile_rows(Panels);
  const int64_t step = planes * depth * panel;
  for (int64_t plane = 0; plane < planes; ++plane, filter += depth * panel) {
    const int64_t onward = plane + 1 < planes ? 1 : 0;
    for (int64_t first = 0; first < patches; first += rows) {
      std::array<const float*, rows> reads;
      for (int row = 0; row < rows; ++row)
        reads[row] = inputs.at(plane, std::min(first + row, patches - 1), 0);
      ahead.step();
      // Wide vectors outrun the L3 cache, so each tile fetches its share of the next plane.
      const float* next_filter = filter + onward * depth * panel + first / rows % Panels * step;
      const float* next_inputs = inputs.at(plane + onward, first, 0);
      Tile<rows, Panels> tile;
      _Pragma("GCC unroll 4") for (int64_t at = 0; at < depth; ++at) {
        if constexpr (is_wide) {
          __builtin_prefetch(next_filter + at * panel, 0, 2);
          __builtin_prefetch(next_inputs + at * rows, 0, 2);
        }
        tile.add([&](int row) { return reads[row] + at; }, filter + at * panel, step);
      }
      float* corner = products + plane * product_plane + first * panel;
      tile.store([&](int row) { return corner + row * panel; }, product_pitch.panel);
    }
  }
}

// From one patch's products to `count` channels of its pixels, from the `first`.
inline void collect(const float* products, const std::array<float*, 16>& pixels, int64_t first,
                    int64_t count) {
  for (int64_t channel = 0; channel < count; channel += lanes) {
    const float* sums = products + channel / panel * product_pitch.panel + channel % panel;
    transform<to_output>([&](int i, int j) { return sums + (i * 6 + j) * product_plane; },
                         [&](int i, int j) { return pixels[i * 4 + j] + first + channel; });
  }
}

inline void finish(const Finisher finisher, const std::array<float*, 16>& pixels,
                   const float* outside, Span channels) {
  for (float* pixel : pixels) {
    if (pixel != outside) finisher.finish(pixel + channels.begin, channels, pixel + channels.begin);
  }
}

inline void convolve(Context& context, const Convolution& shape, Direction direction,
                     const void* packed, const void* from, void* to, const Epilogue& epilogue) {
  const Finisher finisher{epilogue, static_cast<float*>(to)};
  const int64_t depth = direction == Direction::forward ? shape.inputs : shape.outputs;
  const int64_t channels = direction == Direction::forward ? shape.outputs : shape.inputs;
  const int64_t total = patch_count(shape);
  const int64_t tasks = divide_up(total, patches_per_task);
  context.parallel(tasks, [&](int64_t task) {
    const int64_t first = task * patches_per_task;
    const Span patches{first, std::min(patches_per_task, total - first)};
    const int64_t plane = patches_per_task * depth + panel;
    float* products = thread_scratch(planes * (product_plane + plane) + depth + channels);
    const Planes inputs{products + planes * product_plane, {depth, panel}, plane};
    float* zeros = inputs.values + planes * plane;
    std::fill_n(zeros, depth, 0.0F);
    spread<of_input>(shape, static_cast<const float*>(from), depth, patches, {0, depth}, zeros,
                     inputs);

    float* outside = zeros + depth;
    std::array<std::array<float*, 16>, patches_per_task> pixels;
    for (int64_t row = 0; row < patches.count; ++row)
      pixels[row] = pixels_of<4>(shape, first + row, static_cast<float*>(to), channels, outside);
    const int64_t steps = count_tiles(planes * patches_per_task, channels);
    NextMaps ahead(Prefetcher::of_part(static_cast<const float*>(from),
                                       shape.output_pixels() * depth, task + 1, tasks),
                   Prefetcher::of_part(static_cast<float*>(to), shape.output_pixels() * channels,
                                       task + 1, tasks),
                   steps);
    for_each_strip(0, channels / panel, [&](int64_t strip, auto panels) {
      const int64_t channel = strip * panel;
      multiply<panels>(inputs, patches.count, depth,
                       static_cast<const float*>(packed) + channel * planes * depth, products,
                       ahead);
      for (int64_t row = 0; row < patches.count; ++row) {
        collect(products + row * panel, pixels[row], channel, panels * panel);
        if (epilogue.scale) finish(finisher, pixels[row], outside, {channel, panels * panel});
      }
    });
  });
}

// Backward, the filter is rotated by 180°, and its inputs and outputs are swapped.
inline void pack_panel(const Convolution& shape, Direction direction, int64_t first,
                       const float* weight, float* packed) {
  const bool forward = direction == Direction::forward;
  const int64_t depth = forward ? shape.inputs : shape.outputs;
  const int64_t length = 9 * shape.inputs;
  std::array<std::array<float, panel>, 9> taps;
  for (int64_t at = 0; at < depth; ++at) {
    for (int64_t tap = 0; tap < 9; ++tap) {
      const float* values = forward ? weight + first * length + tap * shape.inputs + at
                                    : weight + at * length + (8 - tap) * shape.inputs + first;
      for (int64_t i = 0; i < panel; ++i) taps[tap][i] = values[forward ? i * length : i];
    }
    for (int64_t lane = 0; lane < panel; lane += lanes) {
      float* column = packed + first * planes * depth + at * panel + lane;
      transform<of_filter>([&](int i, int j) { return &taps[i * 3 + j][lane]; },
                           [&](int i, int j) { return column + (i * 6 + j) * depth * panel; });
    }
  }
}

inline void pack_filter(Context& context, const Convolution& shape, Direction direction,
                        const float* weight, void* packed) {
  const int64_t channels = direction == Direction::forward ? shape.outputs : shape.inputs;
  context.parallel(channels / panel, [&](int64_t task) {
    pack_panel(shape, direction, task * panel, weight, static_cast<float*>(packed));
  });
}

inline int64_t packed_bytes(const Convolution& shape) {
  return planes * shape.inputs * shape.outputs * 4;
}

inline int64_t gradient_parts(const Convolution& shape) {
  return count_parts(shape, patch_count(shape) / patches_per_part);
}

inline void write_gradient(const Convolution& shape, const Block& block, const Planes& sums,
                           float* gradient) {
  for (int64_t output = 0; output < block.outputs.count; ++output) {
    for (int64_t input = 0; input < block.inputs.count; input += lanes) {
      const float* sum = sums.at(0, output, input);
      float* first =
          gradient + (block.outputs.begin + output) * 9 * shape.inputs + block.inputs.begin + input;
      transform<to_filter_gradient>(
          [&](int i, int j) { return sum + (i * 6 + j) * sums.plane; },
          [&](int i, int j) { return first + (i * 3 + j) * shape.inputs; });
    }
  }
}

inline void sum_block(const Convolution& shape, const float* input, const float* output_gradient,
                      const Block& block, float* gradient) {
  const int64_t inputs = block.inputs.count;
  const int64_t outputs = block.outputs.count;
  constexpr Pitch pitch = panels_of(chunk);
  Planes sums{.pitch = {inputs, panel}, .plane = outputs * inputs + panel};
  Planes left{.pitch = pitch, .plane = (outputs / panel * pitch.panel) | panel};
  Planes right{.pitch = pitch, .plane = (inputs / panel * pitch.panel) | panel};
  float* zeros = thread_scratch(block_side + planes * (sums.plane + left.plane + right.plane));
  sums.values = zeros + block_side;
  left.values = sums.values + planes * sums.plane;
  right.values = left.values + planes * left.plane;
  std::fill(zeros, left.values, 0.0F);

  Prefetcher nothing;  // The next chunk would not fit in the cache beside this one.
  std::array<int32_t, chunk> rows;
  std::iota(rows.begin(), rows.end(), 0);
  for (int64_t done = 0; done < block.rows.count; done += chunk) {
    const Span patches{block.rows.begin + done, std::min(chunk, block.rows.count - done)};
    spread<of_output_gradient>(shape, output_gradient, shape.outputs, patches, block.outputs, zeros,
                               left);
    spread<of_input>(shape, input, shape.inputs, patches, block.inputs, zeros, right);
    for (int64_t plane = 0; plane < planes; ++plane) {
      add_outer_products(left.at(plane, 0, 0), rows.data(), right.at(plane, 0, 0), chunk,
                         patches.count, outputs, inputs, sums.at(plane, 0, 0), inputs,
                         {&nothing, 1});
    }
  }
  write_gradient(shape, block, sums, gradient);
}

inline void filter_gradient(Context& context, const Convolution& shape, const void* input,
                            const void* output_gradient, float* parts) {
  for_each_block(context, shape, block_side, patch_count(shape), gradient_parts(shape),
                 [&](int64_t part, const Block& block) {
                   sum_block(shape, static_cast<const float*>(input),
                             static_cast<const float*>(output_gradient), block,
                             parts + part * shape.weights());
                 });
}

constexpr Convolver convolver = {packed_bytes, pack_filter, convolve, gradient_parts,
                                 filter_gradient};

}  // namespace swav::kernels::fp32::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();
