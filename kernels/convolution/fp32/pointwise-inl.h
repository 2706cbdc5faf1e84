// 1x1 convolution for channels that fill no whole panels, as mobile networks have. A packed filter
// is [the channels read, the channels written]. A part of bodies.cpp, included once for each vector
// width.
#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE::pointwise {

using Part = kernels::HWY_NAMESPACE::Lanes<false>;

constexpr int tile_height = 6;
constexpr int tile_width = is_wide ? 3 : 2;  // in vectors
constexpr int64_t pixels_in_a_task = 16 * tile_height;
constexpr int64_t most_parts = 16;

// result[row, column] = the sum over i of left[row · row_step + i · depth_step] · right[i, column]
struct Multiplication {
  const float* left;
  int64_t row_step;
  int64_t depth_step;
  const float* right;
  int64_t depth;
  int64_t columns;
};

// Calls use(sum, row, part) for the `rows` and for `Vectors` of the columns from `column` on.
template <int Vectors>
HWY_INLINE void multiply_strip(const Multiplication m, Span rows, int64_t column, const auto& use) {
  const int64_t last = column + (Vectors - 1) * lanes;
  const Part tail{last, static_cast<size_t>(std::min(lanes, m.columns - last))};
  const int64_t end = rows.begin + rows.count;
  for (int64_t first = rows.begin; first < end; first += tile_height) {
    const float* lefts[tile_height];
    Vector sums[tile_height][Vectors];
    SWAV_UNROLL for (int row = 0; row < tile_height; ++row) {
      lefts[row] = m.left + std::min(first + row, end - 1) * m.row_step;
      SWAV_UNROLL for (Vector& sum : sums[row]) sum = hn::Zero(Floats());
    }
    for (int64_t i = 0; i < m.depth; ++i) {
      const float* line = m.right + i * m.columns;
      Vector values[Vectors];
      SWAV_UNROLL for (int v = 0; v < Vectors; ++v) {
        values[v] =
            v + 1 < Vectors ? hn::LoadU(Floats(), line + column + v * lanes) : tail.load(line);
      }
      SWAV_UNROLL for (int row = 0; row < tile_height; ++row) {
        const Vector factor = hn::Set(Floats(), lefts[row][i * m.depth_step]);
        SWAV_UNROLL for (int v = 0; v < Vectors; ++v) sums[row][v] =
            hn::MulAdd(factor, values[v], sums[row][v]);
      }
    }
    SWAV_UNROLL for (int row = 0; row < tile_height; ++row) {
      if (first + row >= end) break;
      SWAV_UNROLL for (int v = 0; v + 1 < Vectors; ++v) {
        use(sums[row][v], first + row,
            kernels::HWY_NAMESPACE::Lanes<true>{column + v * lanes, lanes});
      }
      use(sums[row][Vectors - 1], first + row, tail);
    }
  }
}

template <int Vectors = tile_width>
HWY_INLINE void multiply(const Multiplication& m, Span rows, const auto& use, int64_t column = 0) {
  for (; column + (Vectors - 1) * lanes < m.columns; column += Vectors * lanes)
    multiply_strip<Vectors>(m, rows, column, use);
  if constexpr (Vectors > 1) multiply<Vectors - 1>(m, rows, use, column);
}

inline void convolve(Context& context, const Convolution& shape, Direction direction,
                     const void* packed, const void* from, void* to, const Epilogue& epilogue) {
  const bool is_forward = direction == Direction::forward;
  const int64_t depth = is_forward ? shape.inputs : shape.outputs;
  const Multiplication m{
      static_cast<const float*>(from),   depth, 1,
      static_cast<const float*>(packed), depth, is_forward ? shape.outputs : shape.inputs};
  const int64_t pixels = shape.output_pixels();
  context.parallel(divide_up(pixels, pixels_in_a_task), [&](int64_t task) HWY_ATTR {
    const int64_t first = task * pixels_in_a_task;
    multiply(m, {first, std::min(pixels_in_a_task, pixels - first)},
             [epilogue, to, columns = m.columns](Vector sum, int64_t row, auto part)
                 __attribute__((always_inline)) HWY_ATTR {
                   finish(epilogue, sum, part, static_cast<float*>(to), row * columns);
                 });
  });
}

inline int64_t gradient_parts(const Convolution& shape) {
  return std::clamp<int64_t>(shape.output_pixels() / pixels_in_a_task, 1, most_parts);
}

inline void filter_gradient(Context& context, const Convolution& shape, const void* input,
                            const void* output_gradient, float* parts) {
  const int64_t count = gradient_parts(shape);
  context.parallel(count, [&](int64_t task) HWY_ATTR {
    float* sums = parts + task * shape.weights();
    std::fill_n(sums, shape.weights(), 0.0F);
    const int64_t end = shape.output_pixels() * (task + 1) / count;
    for (int64_t first = shape.output_pixels() * task / count; first < end;
         first += pixels_in_a_task) {
      multiply({static_cast<const float*>(output_gradient) + first * shape.outputs, 1,
                shape.outputs, static_cast<const float*>(input) + first * shape.inputs,
                std::min(pixels_in_a_task, end - first), shape.inputs},
               {0, shape.outputs},
               [&](Vector sum, int64_t row, auto part) __attribute__((always_inline)) HWY_ATTR {
                 float* totals = sums + row * shape.inputs;
                 part.store(hn::Add(sum, part.load(totals)), totals);
               });
    }
  });
}

inline int64_t packed_bytes(const Convolution& shape) { return shape.weights() * 4; }

inline void pack_filter(Context& /*context*/, const Convolution& shape, Direction direction,
                        const float* weight, void* packed) {
  if (direction == Direction::forward) {
    transpose(weight, shape.outputs, shape.inputs, static_cast<float*>(packed));
  } else {
    std::copy_n(weight, shape.weights(), static_cast<float*>(packed));
  }
}

constexpr Convolver convolver = {packed_bytes, pack_filter, convolve, gradient_parts,
                                 filter_gradient};

}  // namespace swav::kernels::fp32::HWY_NAMESPACE::pointwise
HWY_AFTER_NAMESPACE();
