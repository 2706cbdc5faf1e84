#include <algorithm>
#include <cmath>
#include <limits>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

// Keeps the top 8 of the 8, 10, 12, 14 or 16 bits in use. An 8-bit picture widened by repeating
// each byte uses all 16, however dark it is.
template <typename Sample>
void narrow_whole_numbers(std::span<const Sample> samples, uint8_t* out) {
  unsigned bits_in_use = 0;
  bool is_widened = true;
  for (const Sample sample : samples) {
    const auto value = static_cast<unsigned>(sample);
    bits_in_use |= value;
    is_widened &= value >> 8 == (value & 255);
  }
  int shift = is_widened ? 8 : 0;
  while (bits_in_use >> shift > 255) shift += 2;
  for (const Sample sample : samples) *out++ = static_cast<unsigned>(sample) >> shift;
}

}  // namespace

void narrow(std::span<const uint16_t> samples, uint8_t* out) { narrow_whole_numbers(samples, out); }

void narrow(std::span<const float> samples, uint8_t* out) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  bool are_whole = true;
  for (const float sample : samples) {
    are_whole &= std::isfinite(sample) && sample == std::floor(sample);
    if (!std::isfinite(sample)) continue;
    low = std::min<double>(low, sample);
    high = std::max<double>(high, sample);
  }
  if (are_whole && low >= 0 && high > 1 && high <= 65535) {
    narrow_whole_numbers(samples, out);
    return;
  }

  if (low >= 0 && high <= 1 && high >= 1.0 / 16) {
    low = 0;
    high = 1;
  }
  const double scale = high > low ? 255 / (high - low) : 0;
  for (const float sample : samples) {
    *out++ = std::isfinite(sample) ? std::lrint((sample - low) * scale) : 0;
  }
}

}  // namespace swav::image
