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

void narrow(std::span<const uint16_t> samples, uint8_t* out, std::span<const uint8_t> mask) {
  BitsInUse bits;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (mask.empty() || mask[i / 3] > 0) bits.add(samples[i]);
  }
  const int shift = bits.shift();
  for (const uint16_t sample : samples) *out++ = std::min(sample >> shift, 255);
}

void narrow(std::span<const float> samples, uint8_t* out, std::optional<float> no_data) {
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

Losses::Alpha apply_alpha(Image& image, std::span<const uint8_t> alpha, int noise) {
  if (std::ranges::adjacent_find(alpha, std::not_equal_to()) == alpha.end()) {
    return Losses::Alpha::none;
  }
  const uint8_t* ink = &image.pixels[3 * (std::ranges::max_element(alpha) - alpha.begin())];
  int64_t lead = 0;  // of the clear pixels that have the ink's colour over those that have not
  for (size_t i = 0; i < alpha.size(); ++i) {
    const bool is_ink = std::equal(ink, ink + 3, &image.pixels[3 * i],
                                   [&](int a, int b) { return std::abs(a - b) <= noise; });
    if (alpha[i] > 0 && !is_ink) return Losses::Alpha::dropped;
    if (alpha[i] == 0) lead += is_ink ? 1 : -1;
  }
  if (lead < 0) return Losses::Alpha::dropped;  // The stored colours show the drawing.

  const int paper = ink[0] + ink[1] + ink[2] < 3 * 128 ? 255 : 0;
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    image.pixels[i] = (image.pixels[i] * alpha[i / 3] + paper * (255 - alpha[i / 3]) + 127) / 255;
  }
  return Losses::Alpha::drawn;
}

}  // namespace swav::image
