// A part of kernels/cpu/bodies.cpp, included once for each instruction set.
#include <algorithm>
#include <array>

#include "kernels/cpu/lanes-inl.h"
#include "kernels/max_pool/max_pool.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::HWY_NAMESPACE::pool {

// An image's part of `values` [slices, channels], which may be null.
inline const float* of_image(const MaxPool& job, const float* values, int64_t image) {
  return values ? values + image / job.slice_images() * job.shape.channels : nullptr;
}

// Choices count from 0 to 8 along the window's rows. A tap in the padding reads the nearest pixel
// inside and goes by that one's number, which changes nothing.
template <typename T>
void pool_row(const MaxPool job, int64_t image, int64_t y, T* output, uint8_t* choices) {
  const int64_t channels = job.shape.channels;
  const T* input = static_cast<const T*>(job.input) + image * job.height * job.width * channels;
  const float* scale = of_image(job, job.scale, image);
  const hn::RebindToSigned<Floats> integers;
  for (int64_t x = 0; x < pooled(job.width); ++x, output += channels, choices += channels) {
    std::array<int64_t, 3> rows;
    std::array<int64_t, 3> columns;
    for (int64_t i = 0; i < 3; ++i) {
      rows[i] = std::clamp<int64_t>(2 * y + i - 1, 0, job.height - 1);
      columns[i] = std::clamp<int64_t>(2 * x + i - 1, 0, job.width - 1);
    }
    const auto number = [&](int64_t row, int64_t column) HWY_ATTR {
      return hn::Set(integers, static_cast<int32_t>(3 * (row - 2 * y + 1) + column - 2 * x + 1));
    };
    for_lanes(channels, [&](auto lanes) HWY_ATTR {
      const Vector sign = scale ? hn::And(lanes.load(scale), hn::SignBit(Floats())) : splat(0);
      Vector best = splat(-INFINITY);
      auto choice = number(rows[0], columns[0]);
      HWY_UNROLL(3)
      for (const int64_t row : rows) {
        HWY_UNROLL(3)
        for (const int64_t column : columns) {
          const Vector value =
              hn::Xor(lanes.load(input + (row * job.width + column) * channels), sign);
          const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
          best = hn::IfThenElse(wins, value, best);
          choice = hn::IfThenElse(hn::RebindMask(integers, wins), number(row, column), choice);
        }
      }
      lanes.store(hn::Xor(best, sign), output);
      const hn::Rebind<uint8_t, Floats> bytes;
      hn::StoreN(hn::DemoteTo(bytes, choice), bytes, choices + lanes.at, lanes.count);
    });
  }
}

// An input pixel lies in one window along an axis where its coordinate is even, and else in two.
template <typename T>
void unpool_row(const MaxPool job, int64_t image, int64_t y, const T* incoming, const float* slopes,
                const float* offsets, T* gradient) {
  const int64_t channels = job.shape.channels;
  const int64_t width = pooled(job.width);
  const int64_t top = image * pooled(job.height);
  const int64_t last_row = std::min((y + 1) / 2, pooled(job.height) - 1);
  const float* scale = of_image(job, job.scale, image);
  for (int64_t x = 0; x < job.width; ++x) {
    const int64_t last_column = std::min((x + 1) / 2, width - 1);
    const int64_t pixel = ((image * job.height + y) * job.width + x) * channels;
    for_lanes(channels, [&](auto lanes) HWY_ATTR {
      Vector sum = splat(0);
      for (int64_t row = y / 2; row <= last_row; ++row) {
        for (int64_t column = x / 2; column <= last_column; ++column) {
          const int64_t at = ((top + row) * width + column) * channels;
          const auto own = static_cast<float>(3 * (y - 2 * row + 1) + x - 2 * column + 1);
          sum = hn::MaskedAddOr(sum, hn::Eq(lanes.load(job.choices + at), splat(own)), sum,
                                lanes.load(incoming + at));
        }
      }
      if (scale) {
        const Vector input = lanes.load(static_cast<const T*>(job.input) + pixel);
        sum = hn::MulAdd(sum, lanes.load(scale),
                         hn::MulAdd(input, lanes.load(slopes), lanes.load(offsets)));
      }
      lanes.store(sum, gradient + pixel);
    });
  }
}

inline void forward(Context& context, const MaxPool& job, void* output) {
  const int64_t rows = pooled(job.height);
  const int64_t row_size = pooled(job.width) * job.shape.channels;
  with_type(job.shape.type, [&]<typename T>(T) {
    context.parallel(job.shape.slices * job.slice_images() * rows, [&](int64_t row) {
      pool_row(job, row / rows, row % rows, static_cast<T*>(output) + row * row_size,
               job.choices + row * row_size);
    });
  });
}

inline void backward(Context& context, const MaxPool& job, const void* incoming,
                     const float* slopes, const float* offsets, void* gradient) {
  with_type(job.shape.type, [&]<typename T>(T) {
    context.parallel(job.shape.slices * job.slice_images() * job.height, [&](int64_t row) {
      const int64_t image = row / job.height;
      unpool_row(job, image, row % job.height, static_cast<const T*>(incoming),
                 of_image(job, slopes, image), of_image(job, offsets, image),
                 static_cast<T*>(gradient));
    });
  });
}

inline MaxPoolBody body() { return {forward, backward}; }

}  // namespace swav::kernels::HWY_NAMESPACE::pool
HWY_AFTER_NAMESPACE();
