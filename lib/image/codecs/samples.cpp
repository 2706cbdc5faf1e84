// Deep samples as 8 bits: on the scale of their set, or on that which suits one image alone.

#include <algorithm>
#include <cmath>
#include <limits>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

// Finds the top 8 of the 8, 10, 12, 14 or 16 bits in use. An 8-bit picture widened by repeating
// each byte uses all 16, however dark it is.
class BitsInUse {
 public:
  void add(unsigned value) {
    bits_ |= value;
    is_widened_ &= value >> 8 == (value & 255);
  }

  int shift() const {
    int shift = is_widened_ ? 8 : 0;
    while (bits_ >> shift > 255) shift += 2;
    return shift;
  }

 private:
  unsigned bits_ = 0;
  bool is_widened_ = true;
};

bool is_no_data(float sample, float no_data) {
  // The ends of the floats are often declared with too few digits.
  if (std::abs(no_data) > 3.4e38F) return std::copysign(1.0F, no_data) * sample > 3.4e38F;
  return sample == no_data || (std::isnan(sample) && std::isnan(no_data));
}

}  // namespace

void narrow_alone(std::span<const uint16_t> samples, uint8_t* out, std::span<const uint8_t> mask) {
  BitsInUse bits;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (mask.empty() || mask[i / 3] > 0) bits.add(samples[i]);
  }
  const int shift = bits.shift();
  for (const uint16_t sample : samples) *out++ = std::min(sample >> shift, 255);
}

void narrow_alone(std::span<const float> samples, uint8_t* out, std::optional<float> no_data) {
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  bool are_16_bit = true;
  BitsInUse bits;
  for (const float sample : samples) {
    if (no_data && is_no_data(sample, *no_data)) continue;
    are_16_bit = are_16_bit && sample >= 0 && sample <= 65535 && sample == std::floor(sample);
    if (are_16_bit) bits.add(static_cast<unsigned>(sample));
    if (!std::isfinite(sample)) continue;
    low = std::min<double>(low, sample);
    high = std::max<double>(high, sample);
  }

  double scale = high > low ? 255 / (high - low) : 0;
  const bool keeps_top_bits = are_16_bit && high > 1;
  if (keeps_top_bits || (low >= 0 && high <= 1 && high >= 1.0 / 16)) {
    low = 0;
    scale = keeps_top_bits ? 1.0 / (1 << bits.shift()) : 255;
  }
  for (const float sample : samples) {
    const double level = std::isfinite(sample) && scale > 0 ? (sample - low) * scale : 0;
    const double held = std::clamp(level, 0.0, 255.0);
    *out++ = keeps_top_bits ? static_cast<uint8_t>(held) : std::lrint(held);
  }
}

std::optional<ValueSpread> narrow(std::span<const uint16_t> samples, const Decoding& decoding,
                                  uint8_t* out, std::span<const uint8_t> mask) {
  if (decoding.is_scaled_alone()) {
    narrow_alone(samples, out, mask);
    return std::nullopt;
  }
  std::vector<float> values(samples.begin(), samples.end());
  for (size_t i = 0; i < 3 * mask.size(); ++i) {
    if (mask[i / 3] == 0) values[i] = NAN;
  }
  return scale_to_bytes(values, decoding, out);
}

std::optional<ValueSpread> narrow(std::span<float> planes, const Decoding& decoding, uint8_t* out,
                                  std::optional<float> no_data, std::span<const Scale> scales) {
  if (decoding.is_scaled_alone()) {
    narrow_alone(planes, out, no_data);
    return std::nullopt;
  }
  for (size_t i = 0; i < planes.size(); ++i) {
    if (is_no_data(planes[i], no_data.value_or(NAN)) || is_usual_no_data(planes[i]))
      planes[i] = NAN;
    if (!scales.empty()) planes[i] = scales[i * scales.size() / planes.size()](planes[i]);
  }
  return scale_to_bytes(planes, decoding, out);
}

}  // namespace swav::image
