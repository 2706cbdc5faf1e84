// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <array>

#include "kernels/cpu/lanes-inl.h"
#include "kernels/max_pool/max_pool.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::pool {

inline int64_t pooled(int64_t size) { return (size + 1) / 2; }

// Choices count from 0 to 8 along the window's rows. A tap in the padding reads the nearest pixel
// inside and goes by that one's number, which changes nothing.
template <typename T>
void pool_row(const MaxPool shape, const T* image, int64_t y, T* output, uint8_t* choices) {
  for (int64_t x = 0; x < pooled(shape.width);
       ++x, output += shape.channels, choices += shape.channels) {
    std::array<int64_t, 3> rows;
    std::array<int64_t, 3> columns;
    for (int64_t i = 0; i < 3; ++i) {
      rows[i] = std::clamp<int64_t>(2 * y + i - 1, 0, shape.height - 1);
      columns[i] = std::clamp<int64_t>(2 * x + i - 1, 0, shape.width - 1);
    }
    for_lanes(shape.channels, [&](auto lanes) HWY_ATTR {
      const hn::RebindToSigned<Floats> integers;
      const auto number = [&](int64_t row, int64_t column) HWY_ATTR {
        return hn::Set(integers, static_cast<int32_t>(3 * (row - 2 * y + 1) + column - 2 * x + 1));
      };
      Vector best = splat(-INFINITY);
      auto choice = number(rows[0], columns[0]);
      HWY_UNROLL(3)
      for (const int64_t row : rows) {
        HWY_UNROLL(3)
        for (const int64_t column : columns) {
          const Vector value = lanes.load(image + (row * shape.width + column) * shape.channels);
          const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
          best = hn::IfThenElse(wins, value, best);
          choice = hn::IfThenElse(hn::RebindMask(integers, wins), number(row, column), choice);
        }
      }
      lanes.store(best, output);
      const hn::Rebind<uint8_t, Floats> bytes;
      hn::StoreN(hn::DemoteTo(bytes, choice), bytes, choices + lanes.at, lanes.count);
    });
  }
}

// An input pixel lies in one window along an axis where its coordinate is even, and else in two.
template <typename T>
void unpool_row(const MaxPool shape, const T* gradient, const uint8_t* choices, int64_t y,
                T* result) {
  const int64_t width = pooled(shape.width);
  const int64_t last_row = std::min((y + 1) / 2, pooled(shape.height) - 1);
  for (int64_t x = 0; x < shape.width; ++x, result += shape.channels) {
    const int64_t last_column = std::min((x + 1) / 2, width - 1);
    for_lanes(shape.channels, [&](auto lanes) HWY_ATTR {
      Vector sum = splat(0);
      for (int64_t row = y / 2; row <= last_row; ++row) {
        for (int64_t column = x / 2; column <= last_column; ++column) {
          const int64_t at = (row * width + column) * shape.channels;
          const auto own = static_cast<float>(3 * (y - 2 * row + 1) + x - 2 * column + 1);
          sum = hn::MaskedAddOr(sum, hn::Eq(lanes.load(choices + at), splat(own)), sum,
                                lanes.load(gradient + at));
        }
      }
      lanes.store(sum, result);
    });
  }
}

inline void forward(Context& context, const MaxPool& shape, const void* input, void* output,
                    uint8_t* choices) {
  const int64_t rows = pooled(shape.height);
  const int64_t row_size = pooled(shape.width) * shape.channels;
  with_type(shape.type, [&]<typename T>(T) {
    context.parallel(shape.images * rows, [&](int64_t row) {
      pool_row(
          shape,
          static_cast<const T*>(input) + row / rows * shape.height * shape.width * shape.channels,
          row % rows, static_cast<T*>(output) + row * row_size, choices + row * row_size);
    });
  });
}

inline void backward(Context& context, const MaxPool& shape, const void* gradient,
                     const uint8_t* choices, void* result) {
  const int64_t image_size = pooled(shape.height) * pooled(shape.width) * shape.channels;
  with_type(shape.type, [&]<typename T>(T) {
    context.parallel(shape.images * shape.height, [&](int64_t row) {
      const int64_t image = row / shape.height * image_size;
      unpool_row(shape, static_cast<const T*>(gradient) + image, choices + image,
                 row % shape.height, static_cast<T*>(result) + row * shape.width * shape.channels);
    });
  });
}

}  // namespace swav::kernels::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();
