// A matrix product that sums over pixels, a chunk at a time. Both sides are first copied into
// panels, since rows that are a power of two apart would share a few cache sets.
// A part of bodies.cpp, included once for each vector width.
#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/convolution/blocks.h"
#include "kernels/convolution/fp32/panels.h"

HWY_BEFORE_NAMESPACE();
namespace swav::kernels::fp32::HWY_NAMESPACE::direct {

constexpr int64_t chunk = is_wide ? 64 : 128;  // so that a strip fills half the L1 cache at most
constexpr int64_t pixels_per_part = 2048;
constexpr int64_t patches_at_once = 8;  // so that they stay in the L1 cache
constexpr Pitch pitch = panels_of(chunk);

inline void pack_row(const float* values, int64_t count, float* row) {
  for (int64_t first = 0; first < count; first += panel, row += pitch.panel) {
    SWAV_UNROLL for (int64_t lane = 0; lane < panel; lane += lanes) {
      hn::Store(hn::LoadU(Floats(), values + first + lane), Floats(), row + lane);
    }
  }
}

// Quicker than a call of memmove. The last block overlaps the one before.
template <int64_t Size = lanes>
HWY_INLINE void copy_few(const float* from, int64_t count, float* to) {
  if (count >= Size) {
    const hn::FixedTag<float, Size> tag;
    for (int64_t i = 0; i < count; i += Size) {
      const int64_t at = std::min(i, count - Size);
      hn::StoreU(hn::LoadU(tag, from + at), tag, to + at);
    }
  } else if constexpr (Size > 1) {
    copy_few<Size / 2>(from, count, to);
  }
}

class Accumulator {
 public:
  Accumulator(const Convolution& shape, const float* input, const float* output_gradient,
              const Block& block)
      : shape_(shape),
        input_(input),
        output_gradient_(output_gradient),
        block_(block),
        is_thin_(shape.inputs % panel != 0),
        width_(is_thin_ ? divide_up(shape.taps() * shape.inputs, panel) * panel
                        : block.inputs.count),
        planes_(is_thin_ ? 1 : shape.taps()),
        sums_pitch_(planes_ * width_ + panel) {
    const int64_t sums = block.outputs.count * sums_pitch_;
    const int64_t left = block.outputs.count / panel * pitch.panel;
    const int64_t right = width_ / panel * pitch.panel;
    sums_ = thread_scratch(sums + left + right + (is_thin_ ? patches_at_once * width_ : 0));
    left_ = sums_ + sums;
    right_ = left_ + left;
    patches_ = right_ + right;
    std::fill_n(sums_, sums, 0.0F);
  }

  void add(int64_t first_pixel, int64_t count) {
    pack_outputs(first_pixel, count);
    std::array queue = sources_of(first_pixel + count);
    for (int64_t plane = 0; plane < planes_; ++plane) {
      const int64_t kept = is_thin_ ? pack_patches(count) : pack_tap(plane, count);
      if (kept == 0) continue;
      add_outer_products(left_, partners_.data(), right_, chunk, kept, block_.outputs.count, width_,
                         sums_ + plane * width_, sums_pitch_, queue);
    }
  }

  void write(float* gradient) const {
    const int64_t inputs = block_.inputs.count;
    for (int64_t output = 0; output < block_.outputs.count; ++output) {
      for (int64_t tap = 0; tap < shape_.taps(); ++tap) {
        const int64_t row = (block_.outputs.begin + output) * shape_.taps() + tap;
        std::copy_n(sums_ + output * sums_pitch_ + tap * inputs, inputs,
                    gradient + row * shape_.inputs + block_.inputs.begin);
      }
    }
  }

 private:
  struct Place {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  const float* pixel(int64_t image, int64_t y, int64_t x) const {
    return input_ + ((image * shape_.height + y) * shape_.width + x) * shape_.inputs;
  }

  Place place_of(int64_t number) const {
    const int64_t height = shape_.output_size(shape_.height);
    const int64_t width = shape_.output_size(shape_.width);
    return {number / (height * width), number / width % height, number % width};
  }

  // Most of what the chunk that starts at the pixel `first` will pack, if the block has one.
  std::array<Prefetcher, 2> sources_of(int64_t first) const {
    if (!is_wide) return {};
    const int64_t count = std::min(chunk, block_.rows.begin + block_.rows.count - first);
    return block_sources(shape_, block_, {first, count}, input_, output_gradient_);
  }

  void pack_outputs(int64_t first, int64_t count) {
    const int64_t height = shape_.output_size(shape_.height);
    const int64_t width = shape_.output_size(shape_.width);
    Place place = place_of(first);
    for (int64_t i = 0; i < count; ++i) {
      places_[i] = place;
      pack_row(output_gradient_ + (first + i) * shape_.outputs + block_.outputs.begin,
               block_.outputs.count, left_ + i * pitch.row);
      if (++place.x == width) place = {place.image, place.y + 1, 0};
      if (place.y == height) place = {place.image + 1, 0, 0};
    }
  }

  // Packs the pixels that `tap` reads inside the image, and returns how many those are.
  int64_t pack_tap(int64_t tap, int64_t count) {
    const int64_t tap_y = tap / shape_.kernel;
    const int64_t tap_x = tap % shape_.kernel;
    int64_t kept = 0;
    for (int i = 0; i < count; ++i) {
      const int64_t y = shape_.source(places_[i].y, tap_y);
      const int64_t x = shape_.source(places_[i].x, tap_x);
      if (y < 0 || y >= shape_.height || x < 0 || x >= shape_.width) continue;
      pack_row(pixel(places_[i].image, y, x) + block_.inputs.begin, width_,
               right_ + kept * pitch.row);
      partners_[kept++] = i;
    }
    return kept;
  }

  // Leaves the taps in the padding as they are.
  void copy_patch(const Place& place, float* patch) const {
    const int64_t left = shape_.source(place.x, 0);
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t count = (std::min(left + shape_.kernel, shape_.width) - begin) * shape_.inputs;
    const int64_t top = shape_.source(place.y, 0);
    const int64_t first = std::max<int64_t>(top, 0);
    const int64_t end = std::min(top + shape_.kernel, shape_.height);
    const int64_t stretch = shape_.kernel * shape_.inputs;
    const int64_t row = shape_.width * shape_.inputs;
    const float* from = pixel(place.image, first, begin);
    float* to = patch + (first - top) * stretch + (begin - left) * shape_.inputs;
    for (int64_t y = 0; y < end - first; ++y) copy_few(from + y * row, count, to + y * stretch);
  }

  // Three RGB channels cannot fill a panel, so all their taps form one row.
  int64_t pack_patches(int64_t count) {
    for (int64_t first = 0; first < count; first += patches_at_once) {
      const int64_t patches = std::min(patches_at_once, count - first);
      std::fill_n(patches_, patches * width_, 0.0F);
      for (int64_t i = 0; i < patches; ++i) copy_patch(places_[first + i], patches_ + i * width_);
      for (int64_t i = 0; i < patches; ++i)
        pack_row(patches_ + i * width_, width_, right_ + (first + i) * pitch.row);
    }
    std::iota(partners_.begin(), partners_.end(), 0);
    return count;
  }

  const Convolution& shape_;
  const float* input_;
  const float* output_gradient_;
  Block block_;
  bool is_thin_;
  int64_t width_;  // of a row of right_
  int64_t planes_;
  int64_t sums_pitch_;
  float* sums_;   // [outputs, planes, width]
  float* left_;   // the chunk's output gradients
  float* right_;  // its inputs for one plane
  float* patches_;
  std::array<Place, chunk> places_;
  std::array<int32_t, chunk> partners_;  // the row of left_ for each of right_
};

inline int64_t gradient_parts(const Convolution& shape) {
  return count_parts(shape, shape.output_pixels() / pixels_per_part);
}

inline void filter_gradient(Context& context, const Convolution& shape, const void* input,
                            const void* output_gradient, float* parts) {
  const int64_t side = shape.kernel == 1 ? 256 : 128;
  for_each_block(context, shape, side, shape.output_pixels(), gradient_parts(shape),
                 [&](int64_t part, const Block& block) {
                   Accumulator sums(shape, static_cast<const float*>(input),
                                    static_cast<const float*>(output_gradient), block);
                   for (int64_t done = 0; done < block.rows.count; done += chunk)
                     sums.add(block.rows.begin + done, std::min(chunk, block.rows.count - done));
                   sums.write(parts + part * shape.weights());
                 });
}

}  // namespace swav::kernels::fp32::HWY_NAMESPACE::direct
HWY_AFTER_NAMESPACE();
