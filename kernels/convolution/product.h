#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include "kernels/convolution/convolution.h"
#include "kernels/convolution/prefetcher.h"

// A convolution as a matrix product whose rows are pixels. Those that have the same taps inside the
// image form a region, within which each tap is one fixed offset, so an inner loop tests nothing.
// All offsets count elements.
namespace swav::kernels {

// Taps that follow each other both in the filter and in the image.
struct Stretch {
  int64_t filter;  // along the filter's [taps, depth]
  int64_t offset;  // from a pixel's base
  int64_t length;
};

struct Region {
  std::vector<Stretch> stretches;
  std::vector<std::pair<int64_t, int64_t>> pixels;  // written, and the base read, within an image
};

struct Product {
  Product(const Convolution& shape, Direction direction);

  // Parts of about `pixels` each, as a power of two. Each takes the same share of every region, so
  // all have the same work.
  int64_t shares_of(int64_t pixels) const;

  int64_t images;
  int64_t depth;     // channels read
  int64_t channels;  // written
  int64_t image_read;
  int64_t image_written;
  std::vector<Region> regions;
};

// The filter, the input and the output of a task, which writes some `channels` of the `share`th of
// `shares` parts of the pixels. The input is left out where the task before has read it.
template <typename T>
std::array<Prefetcher, 3> task_sources(const Product& product, int64_t taps, int64_t share,
                                       int64_t shares, Span channels, const T* packed,
                                       const T* from, const T* to) {
  constexpr size_t small_filter = 128 << 10;  // bytes, which stay in the L2 cache unasked
  if (share == shares) return {};
  const int64_t length = taps * product.depth;
  const int64_t pixels = product.images * product.image_written / product.channels;
  return {Prefetcher(packed + channels.begin * length, channels.count * length,
                     product.channels * length * sizeof(T) > small_filter ? 1 : 0),
          Prefetcher::of_part(from, product.images * product.image_read,
                              channels.begin == 0 ? share : shares, shares),
          Prefetcher(to + pixels * share / shares * product.channels + channels.begin,
                     channels.count, pixels / shares, product.channels)};
}

// Deals out the `share`th of `shares` parts of a region's pixels, counted over all images.
template <int Rows>
class PixelRows {
 public:
  PixelRows(const Product& product, const Region& region, int64_t share, int64_t shares)
      : product_(product), region_(region) {
    const int64_t pixels = std::ssize(region.pixels);
    const int64_t total = product.images * pixels;
    const auto boundary = [&](int64_t part) {
      return std::min(divide_up(total, Rows) * part / shares * Rows, total);
    };
    left_ = boundary(share + 1) - boundary(share);
    image_ = boundary(share) / pixels;
    pixel_ = boundary(share) % pixels;
  }

  // False when there are no more. A short last tile repeats its last pixel.
  template <typename T>
  [[gnu::always_inline]] bool next(const T* from, T* to, std::array<const T*, Rows>& reads,
                                   std::array<T*, Rows>& writes) {
    if (left_ <= 0) return false;
    for (int row = 0; row < Rows; ++row) {
      writes[row] = to + image_ * product_.image_written + region_.pixels[pixel_].first;
      reads[row] = from + image_ * product_.image_read + region_.pixels[pixel_].second;
      if (--left_ > 0 && ++pixel_ == std::ssize(region_.pixels)) {
        pixel_ = 0;
        ++image_;
      }
    }
    return true;
  }

 private:
  const Product& product_;
  const Region& region_;
  int64_t left_;
  int64_t image_;
  int64_t pixel_;
};

}  // namespace swav::kernels
