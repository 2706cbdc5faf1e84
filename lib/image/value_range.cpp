#include "image/value_range.h"

#include <algorithm>
#include <cmath>

#include "image/image.h"

namespace swav::image {
namespace {

constexpr size_t values_sampled = 1 << 14;
constexpr double least_share_of_depth = 0.25;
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
  for (const float value : samples) {
    if (!is_measured(value)) continue;
    spread.least = std::min<double>(spread.least, value);
    spread.most = std::max<double>(spread.most, value);
  }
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

}  // namespace

void ValueSpread::add(const ValueSpread& other) {
  *this = {std::min(least, other.least), std::max(most, other.most), std::min(low, other.low),
           std::max(high, other.high), is_widened && other.is_widened};
}

std::optional<std::array<double, 2>> ValueSpread::standard_range() const {
  if (is_widened) return {{0, 65535}};
  const auto [first, last] = without_outliers(*this);
  for (const double white : {1, 255, 1023, 4095, 16383, 65535}) {
    if (last > white) continue;
    if (first < 0 || (last - first < least_share_of_depth * white && last > first)) break;
    return {{0, white}};
  }
  return std::nullopt;
}

std::array<double, 2> ValueSpread::range() const {
  if (const auto standard = standard_range()) return *standard;
  const auto [first, last] = without_outliers(*this);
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
  std::vector<float> some =
      measured_values(samples, sampling_step(samples.size(), 3, values_sampled));
  if (some.size() < values_sampled / 16) some = measured_values(samples, 1);
  const ValueSpread spread = spread_of(samples, some);
  const std::vector<double>& given = decoding.value_range;
  const auto [low, high] = given.empty() ? spread.range() : std::array{given[0], given[1]};
  if (!given.empty()) require_same_units(spread, some, low, high);
  const double factor = 255 / (high - low);
  for (const float value : samples) {
    const double level = std::isnan(value) ? 0 : std::clamp((value - low) * factor, 0.0, 255.0);
    *out++ = std::lrint(level);
  }
  return spread;
}

size_t sampling_step(size_t samples, size_t bands, size_t count) {
  return samples / count / bands * bands + 1;
}

}  // namespace swav::image
