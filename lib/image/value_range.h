#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "image/image.h"

// How 16-bit and float samples become 8 bits on a scale that a whole set shares.
namespace swav::image {

// Where the samples of some images lie. Missing ones take no part, and nor does 0, which often
// fills a border.
struct ValueSpread {
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  double least = infinity;
  double most = -infinity;
  double low = infinity;  // the same without each image's outer thousandths, such as hot pixels
  double high = -infinity;
  bool is_widened = true;  // from 8 bits, by repeating each byte

  void add(const ValueSpread& other);

  // The range of a usual depth, such as 0 to 4,095, if the samples fill a fair part of one, or
  // else their own with a margin.
  std::array<double, 2> range() const;
};

// Values that stand for no data in files that do not say so.
inline bool is_usual_no_data(double value) { return value == -9999 || value == -32768; }

// Scales `samples` by the decoding's range, or without one by their own, and makes NaN black. `out`
// is as long. Throws BrokenImage if they are plainly in other units than the range.
ValueSpread scale_to_bytes(std::span<const float> samples, const Decoding& decoding, uint8_t* out);

}  // namespace swav::image
