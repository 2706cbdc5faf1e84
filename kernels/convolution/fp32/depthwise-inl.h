// Depthwise convolution, of any number of channels in float32 or bfloat16. A vector of channels at
// a time is copied into a plane with its padding, so that the sums need no case for the edges. A
// packed filter is [taps, channels]. A part of bodies.cpp, included once for each vector width.
#include <algorithm>
#include <array>
#include <vector>

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE::depthwise {

using kernels::HWY_NAMESPACE::for_lanes;

constexpr int64_t band_rows = 16;  // that a task writes
constexpr int64_t long_tile = 8;   // pixels of a row
constexpr int64_t most_parts = 16;
constexpr int64_t widest_kernel = 7;

// Backward, the output's gradient is spread out by the stride, and the filter is turned round.
struct Geometry {
  int64_t kernel;
  int64_t channels;
  int64_t stride;
  int64_t spread;
  int64_t from_height;
  int64_t from_width;
  int64_t to_height;
  int64_t to_width;

  static Geometry of(const Convolution& shape, Direction direction) {
    const int64_t height = shape.output_size(shape.height);
    const int64_t width = shape.output_size(shape.width);
    if (direction == Direction::forward)
      return {shape.kernel, shape.inputs, shape.stride, 1,
              shape.height, shape.width,  height,       width};
    return {shape.kernel, shape.inputs, 1, shape.stride, height, width, shape.height, shape.width};
  }

  int64_t bands() const { return divide_up(to_height, band_rows); }
};

// What one band of one image reads.
template <typename T>
class Plane {
 public:
  Plane(const Geometry& geometry, int64_t task)
      : geometry_(geometry),
        image_(task / geometry.bands()),
        first_(task % geometry.bands() * band_rows),
        rows_(std::min(band_rows, geometry.to_height - first_)),
        pitch_((divide_up(geometry.to_width, long_tile) * long_tile * geometry.stride +
                geometry.kernel) *
               lanes),
        height_((rows_ - 1) * geometry.stride + geometry.kernel),
        values_(thread_scratch(height_ * pitch_)) {
    std::fill_n(values_, height_ * pitch_, 0.0F);
  }

  HWY_INLINE void fill(const T* from, auto part) const {
    const Geometry& g = geometry_;
    for (int64_t row = 0; row < height_; ++row) {
      const int64_t y = first_ * g.stride - g.kernel / 2 + row;
      if (y < 0 || y % g.spread != 0 || y / g.spread >= g.from_height) continue;
      const T* source = from + (image_ * g.from_height + y / g.spread) * g.from_width * g.channels;
      float* target = values_ + row * pitch_ + g.kernel / 2 * lanes;
      const auto [width, channels, step] = std::array{g.from_width, g.channels, g.spread * lanes};
      for (int64_t x = 0; x < width; ++x)
        hn::Store(part.load(source + x * channels), Floats(), target + x * step);
    }
  }

  // The first value that a pixel of the band reads, and where it lies in the map that is written.
  const float* corner(int64_t row, int64_t x) const {
    return values_ + (row * pitch_ + x * lanes) * geometry_.stride;
  }
  int64_t place(int64_t row, int64_t x) const {
    return ((image_ * geometry_.to_height + first_ + row) * geometry_.to_width + x) *
           geometry_.channels;
  }

  int64_t rows() const { return rows_; }
  int64_t pitch() const { return pitch_; }

 private:
  Geometry geometry_;
  int64_t image_;
  int64_t first_;
  int64_t rows_;
  int64_t pitch_;
  int64_t height_;
  float* values_;
};

template <int Pixels, int Stride, typename T>
HWY_NOINLINE void convolve_band(const Geometry g, int64_t task, const float* filter, const T* from,
                                T* to, const Epilogue epilogue) {
  const Plane<T> plane(g, task);
  for_lanes(g.channels, [&](auto part) HWY_ATTR {
    plane.fill(from, part);
    Vector weights[widest_kernel * widest_kernel];
    for (int64_t tap = 0; tap < g.kernel * g.kernel; ++tap)
      weights[tap] = part.load(filter + tap * g.channels);
    for (int64_t row = 0; row < plane.rows(); ++row) {
      for (int64_t x = 0; x < g.to_width; x += Pixels) {
        Vector sums[Pixels];
        SWAV_UNROLL for (Vector& sum : sums) sum = hn::Zero(Floats());
        const Vector* weight = weights;
        for (int64_t down = 0; down < g.kernel; ++down) {
          const float* values = plane.corner(row, x) + down * plane.pitch();
          for (int64_t across = 0; across < g.kernel; ++across, ++weight, values += lanes) {
            SWAV_UNROLL for (int i = 0; i < Pixels; ++i) {
              sums[i] =
                  hn::MulAdd(*weight, hn::Load(Floats(), values + i * lanes * Stride), sums[i]);
            }
          }
        }
        const int64_t place = plane.place(row, x);
        SWAV_UNROLL for (int i = 0; i < Pixels; ++i) {
          if (x + i < g.to_width) finish(epilogue, sums[i], part, to, place + i * g.channels);
        }
      }
    }
  });
}

template <typename T>
void convolve(Context& context, const Convolution& shape, Direction direction, const void* packed,
              const void* from, void* to, const Epilogue& epilogue) {
  const Geometry g = Geometry::of(shape, direction);
  const bool is_short = g.to_width <= long_tile / 2;
  const auto run =
      g.stride == 1
          ? (is_short ? convolve_band<long_tile / 2, 1, T> : convolve_band<long_tile, 1, T>)
          : (is_short ? convolve_band<long_tile / 2, 2, T> : convolve_band<long_tile, 2, T>);
  context.parallel(shape.images * g.bands(), [&](int64_t task) {
    run(g, task, static_cast<const float*>(packed), static_cast<const T*>(from),
        static_cast<T*>(to), epilogue);
  });
}

// Adds to `sums`, which are [taps, channels].
template <int Kernel, typename T>
HWY_NOINLINE void add_gradient(const Geometry g, int64_t task, const T* input, const T* incoming,
                               float* sums) {
  constexpr int rows_at_once = Kernel == 3 ? 3 : 1;  // so that they fill the registers
  const Plane<T> plane(g, task);
  for_lanes(g.channels, [&](auto part) HWY_ATTR {
    plane.fill(input, part);
    for (int64_t down = 0; down < Kernel; down += rows_at_once) {
      float* first = sums + down * Kernel * g.channels;
      Vector own[rows_at_once * Kernel];
      SWAV_UNROLL for (Vector& sum : own) sum = hn::Zero(Floats());
      for (int64_t row = 0; row < plane.rows(); ++row) {
        for (int64_t x = 0; x < g.to_width; ++x) {
          const Vector factor = part.load(incoming + plane.place(row, x));
          const float* values = plane.corner(row, x) + down * plane.pitch();
          SWAV_UNROLL for (int tap = 0; tap < rows_at_once * Kernel; ++tap) {
            const float* value = values + tap / Kernel * plane.pitch() + tap % Kernel * lanes;
            own[tap] = hn::MulAdd(factor, hn::Load(Floats(), value), own[tap]);
          }
        }
      }
      SWAV_UNROLL for (int tap = 0; tap < rows_at_once * Kernel; ++tap) {
        float* total = first + tap * g.channels;
        part.store(hn::Add(own[tap], part.load(total)), total);
      }
    }
  });
}

inline int64_t gradient_parts(const Convolution& shape) {
  return std::clamp<int64_t>(shape.images * Geometry::of(shape, Direction::forward).bands(), 1,
                             most_parts);
}

template <typename T>
void filter_gradient(Context& context, const Convolution& shape, const void* input,
                     const void* output_gradient, float* parts) {
  const Geometry g = Geometry::of(shape, Direction::forward);
  const std::array by_kernel = {add_gradient<3, T>, add_gradient<5, T>,
                                add_gradient<widest_kernel, T>};
  const int64_t count = gradient_parts(shape);
  const int64_t tasks = shape.images * g.bands();
  context.parallel(count, [&](int64_t part) {
    std::vector<float> sums(shape.weights());
    for (int64_t task = tasks * part / count; task < tasks * (part + 1) / count; ++task) {
      by_kernel.at(shape.kernel / 2 - 1)(g, task, static_cast<const T*>(input),
                                         static_cast<const T*>(output_gradient), sums.data());
    }
    transpose(sums.data(), shape.taps(), shape.outputs, parts + part * shape.weights());
  });
}

inline int64_t packed_bytes(const Convolution& shape) { return shape.weights() * 4; }

inline void pack_filter(Context& /*context*/, const Convolution& shape, Direction direction,
                        const float* weight, void* packed) {
  auto* taps = static_cast<float*>(packed);
  transpose(weight, shape.outputs, shape.taps(), taps);
  for (int64_t tap = 0; direction == Direction::backward && tap < shape.taps() / 2; ++tap) {
    std::swap_ranges(taps + tap * shape.outputs, taps + (tap + 1) * shape.outputs,
                     taps + (shape.taps() - 1 - tap) * shape.outputs);
  }
}

template <typename T>
constexpr Convolver convolver = {packed_bytes, pack_filter, convolve<T>, gradient_parts,
                                 filter_gradient<T>};

}  // namespace swav::kernels::fp32::HWY_NAMESPACE::depthwise
HWY_AFTER_NAMESPACE();
