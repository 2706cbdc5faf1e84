#include "dataset/annotations/boxes/outline.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace swav::dataset {
namespace {

constexpr int corners_of_ellipse = 64;
constexpr double farthest_coordinate = 1e9;

}  // namespace

void Outline::add_polygon(std::span<const double> points) {
  if (points.size() < 6) return;
  const auto coordinate = [&](size_t i) {
    return static_cast<float>(std::clamp(points[i], -farthest_coordinate, farthest_coordinate));
  };
  image::Polygon& polygon = polygons.emplace_back(points.size() / 2);
  for (size_t i = 0; i < polygon.size(); ++i)
    polygon[i] = {coordinate(2 * i), coordinate(2 * i + 1)};
}

void Outline::add_rectangle(double left, double top, double right, double bottom) {
  add_polygon(std::array{left, top, right, top, right, bottom, left, bottom});
}

void Outline::add_ellipse(double centre_x, double centre_y, double radius_x, double radius_y) {
  std::vector<double> points;
  for (int corner = 0; corner < corners_of_ellipse; ++corner) {
    const double angle = 2 * std::numbers::pi * corner / corners_of_ellipse;
    points.push_back(centre_x + radius_x * std::cos(angle));
    points.push_back(centre_y + radius_y * std::sin(angle));
  }
  add_polygon(points);
}

// Each character from `0` on has five bits of a signed number, the lowest first, and a sixth that
// says whether more follow. From the fourth on, a number is the change since the last run but one.
std::vector<double> RunLengths::unpack(std::string_view text) {
  constexpr int most_bits = 40;
  std::vector<double> counts;
  int64_t number = 0;
  int bits = 0;
  for (const char character : text) {
    const int64_t code = character - '0';
    if (code < 0 || code >= 64 || bits == most_bits) return {};
    number += (code % 32) << bits;
    bits += 5;
    if (code >= 32) continue;
    if (code >= 16) number -= int64_t{1} << bits;
    counts.push_back(static_cast<double>(number) + (counts.size() > 2 ? counts.end()[-2] : 0));
    number = bits = 0;
  }
  return counts;
}

Outline RunLengths::outline() const {
  const auto is_count = [](double value) { return value >= 0 && value == std::floor(value); };
  if (!is_count(width) || !is_count(height) || std::max(width, height) > farthest_coordinate ||
      !std::ranges::all_of(counts, is_count) ||
      std::reduce(counts.begin(), counts.end()) != width * height)
    return {};
  const auto length = static_cast<int64_t>(goes_down_columns ? height : width);  // of a line
  Outline outline;
  int64_t end = 0;
  for (size_t run = 0; run < counts.size(); ++run) {
    int64_t at = std::exchange(end, end + static_cast<int64_t>(counts[run]));
    // The end of a line, some whole lines, and the start of another.
    while (run % 2 == 1 && at < end) {
      const auto [line, start] = std::div(at, length);
      const int64_t along = std::min(end - at, length - start);
      const int64_t lines = along == length ? (end - at) / length : 1;
      if (goes_down_columns) {
        outline.add_rectangle(left + line, top + start, left + line + lines, top + start + along);
      } else {
        outline.add_rectangle(left + start, top + line, left + start + along, top + line + lines);
      }
      at += lines * along;
    }
  }
  return outline;
}

}  // namespace swav::dataset
