#include "image/value_range.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

constexpr size_t values_sampled = 1 << 14;
constexpr double min_share_of_depth = 0.25;
constexpr double range_margin = 0.05;  // for the images that were not measured

bool is_measured(float value) {
  return std::isfinite(value) && value != 0 && !is_usual_no_data(value);
}

std::vector<float> measured_values(std::span<const float> samples, size_t step) {
  std::vector<float> values;
  for (size_t i = 0; i < samples.size(); i += step) {
    if (is_measured(samples[i])) values.push_back(samples[i]);
  }
  return values;
}

// Reorders `some`, which are of the samples.
ValueSpread spread_of(std::span<const float> samples, std::span<float> some) {
  ValueSpread spread;
  float least = INFINITY;
  float most = -INFINITY;
#pragma omp simd reduction(min : least) reduction(max : most)
  for (size_t i = 0; i < samples.size(); ++i) {  // NOLINT(modernize-loop-convert): OpenMP's form
    const float value = samples[i];
    const bool counts = is_measured(value);
    least = std::min(least, counts ? value : INFINITY);
    most = std::max(most, counts ? value : -INFINITY);
  }
  spread.least = least;
  spread.most = most;
  spread.low = spread.least;
  spread.high = spread.most;
  spread.is_widened = std::ranges::all_of(
      some, [](float value) { return value > 0 && value <= 65535 && std::fmod(value, 257) == 0; });
  const auto ranked = [&](int64_t rank) {
    std::ranges::nth_element(some, some.begin() + rank);
    return some[rank];
  };
  if (const int64_t outer = std::ssize(some) / 1000; outer > 0) {
    spread.low = ranked(outer);
    spread.high = ranked(std::ssize(some) - 1 - outer);
  }
  return spread;
}

// The extremes, unless they are further from the other values than those are from each other.
std::array<double, 2> without_outliers(const ValueSpread& spread) {
  const double span = spread.high - spread.low;
  if (span == 0) return {spread.least, spread.most};
  return {spread.least < spread.low - span ? spread.low : spread.least,
          spread.most > spread.high + span ? spread.high : spread.most};
}

void require_same_units(const ValueSpread& spread, std::span<const float> some, double low,
                        double high) {
  const int64_t far_out = std::ranges::count_if(
      some, [&](float value) { return std::abs(value - (low + high) / 2) > high - low; });
  const bool are_fractions = high - low >= 255 && spread.least > 0 && spread.least < 1 &&
                             spread.most <= 1 && spread.most > spread.least;
  if (2 * far_out <= std::ssize(some) && !are_fractions) return;
  throw BrokenImage(
      "its values run from {:g} to {:g}, but the range from black to white is {:g} to {:g}; "
      "convert it to those units, or give its range as --value-range or data.value_range",
      spread.least, spread.most, low, high);
}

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

void to_8_bits_alone(std::span<const float> samples, uint8_t* out, std::optional<float> no_data) {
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

}  // namespace

void ValueSpread::add(const ValueSpread& other) {
  *this = {std::min(least, other.least), std::max(most, other.most), std::min(low, other.low),
           std::max(high, other.high), is_widened && other.is_widened};
}

std::array<double, 2> ValueSpread::range() const {
  if (is_widened) return {0, 65535};
  const auto [first, last] = without_outliers(*this);
  for (const double white : {1, 255, 1023, 4095, 16383, 65535}) {
    if (last > white) continue;
    if (first < 0 || (last - first < min_share_of_depth * white && last > first)) break;
    return {0, white};
  }
  const double margin = range_margin * (last > first ? last - first : std::abs(last));
  // To three digits of the span, so that it reads well in a config.
  const double unit = std::floor(std::log10(last - first + margin)) - 2;
  const auto rounded = [&](double value) {
    return std::stod(fmt::format("{:.0f}e{:.0f}", value / std::pow(10, unit), unit));
  };
  return {rounded(first < 0 ? first - margin : std::max(first - margin, 0.0)),
          rounded(last + margin)};
}

ValueSpread scale_to_bytes(std::span<const float> samples, const Decoding& decoding, uint8_t* out) {
  // This step takes some of each of three interleaved bands.
  std::vector<float> some = measured_values(samples, samples.size() / values_sampled / 3 * 3 + 1);
  if (some.size() < values_sampled / 16) some = measured_values(samples, 1);
  const ValueSpread spread = spread_of(samples, some);
  const std::vector<double>& given = decoding.value_range;
  const auto [low, high] = given.empty() ? spread.range() : std::array{given[0], given[1]};
  if (!given.empty()) require_same_units(spread, some, low, high);
  const double black = low;
  const double factor = 255 / (high - low);
  constexpr double rounder = 0x1p52;  // Adding it rounds as lrint() does, and can be vectorised.
#pragma omp simd
  for (size_t i = 0; i < samples.size(); ++i) {
    const double level = (samples[i] - black) * factor;
    const double held = level > 0 ? std::min(level, 255.0) : 0;
    out[i] = static_cast<uint8_t>(std::bit_cast<uint64_t>(held + rounder));
  }
  return spread;
}

void to_8_bits_alone(std::span<const uint16_t> samples, uint8_t* out,
                     std::span<const uint8_t> mask) {
  BitsInUse bits;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (mask.empty() || mask[i / 3] > 0) bits.add(samples[i]);
  }
  const int shift = bits.shift();
  for (const uint16_t sample : samples) *out++ = std::min(sample >> shift, 255);
}

std::optional<ValueSpread> to_8_bits(std::span<const uint16_t> samples, const Decoding& decoding,
                                     uint8_t* out, std::span<const uint8_t> mask) {
  if (decoding.is_scaled_alone()) {
    to_8_bits_alone(samples, out, mask);
    return std::nullopt;
  }
  std::vector<float> values(samples.begin(), samples.end());
  for (size_t i = 0; i < 3 * mask.size(); ++i) {
    if (mask[i / 3] == 0) values[i] = NAN;
  }
  return scale_to_bytes(values, decoding, out);
}

std::optional<ValueSpread> to_8_bits(std::span<float> planes, const Decoding& decoding,
                                     uint8_t* out, std::optional<float> no_data,
                                     std::span<const Scale> scales) {
  if (decoding.is_scaled_alone()) {
    to_8_bits_alone(planes, out, no_data);
    return std::nullopt;
  }
  const float marked = no_data.value_or(NAN);
  for (float& value : planes) value = is_usual_no_data(value) || value == marked ? NAN : value;
  if (std::abs(marked) > 3.4e38F) {
    for (float& value : planes) value = is_no_data(value, marked) ? NAN : value;
  }
  for (size_t plane = 0; const Scale scale : scales) {
    const size_t area = planes.size() / scales.size();
    for (float& value : planes.subspan(area * plane++, area)) value = scale(value);
  }
  return scale_to_bytes(planes, decoding, out);
}

}  // namespace swav::image
