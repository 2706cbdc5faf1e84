#include "image/polygon.h"

#include <algorithm>
#include <cmath>

#include <opencv2/imgproc.hpp>

namespace swav::image {
namespace {

// A corner that was stored as a share of the image may fall just short of its pixel.
constexpr double rounding_of_corners = 0.01;
constexpr double farthest_corner = 1 << 20;

// The first of `count` pixels whose centre is not before that place.
int first_centre_from(double place, int count) {
  return static_cast<int>(std::clamp<double>(std::ceil(place - 0.5), 0, count));
}

// OpenCV has no such rule. A row is inside between each two of its crossings with the edges.
bool fill_centres(cv::Mat& mask, const Polygon& polygon, uint8_t value) {
  std::vector<std::array<int, 2>> crossings;  // the row and the column
  for (size_t i = 0; i < polygon.size(); ++i) {
    const auto& [upper, lower] = std::ranges::minmax(polygon[i], polygon[(i + 1) % polygon.size()],
                                                     {}, [](const auto& at) { return at[1]; });
    const int end = first_centre_from(lower[1], mask.rows);
    for (int row = first_centre_from(upper[1], mask.rows); row < end; ++row) {
      const double along = (row + 0.5 - upper[1]) / (1.0 * lower[1] - upper[1]);
      crossings.push_back(
          {row, first_centre_from(std::lerp(upper[0], lower[0], along), mask.cols)});
    }
  }
  std::ranges::sort(crossings);
  bool has_pixels = false;
  for (size_t i = 0; i < crossings.size(); i += 2) {
    const auto [row, start] = crossings[i];
    const int length = crossings[i + 1][1] - start;
    std::fill_n(mask.ptr(row) + start, length, value);
    has_pixels |= length > 0;
  }
  return has_pixels;
}

bool fill_with_edge(cv::Mat& mask, const Polygon& polygon, uint8_t value) {
  const auto pixel_at = [](double place) {
    return cvFloor(std::clamp(place + rounding_of_corners, -farthest_corner, farthest_corner));
  };
  std::vector<cv::Point> corners;
  for (const auto& [x, y] : polygon) corners.emplace_back(pixel_at(x), pixel_at(y));
  if ((cv::boundingRect(corners) & cv::Rect({}, mask.size())).empty()) return false;
  cv::fillPoly(mask, std::vector<std::vector<cv::Point>>{corners}, value);
  return true;
}

}  // namespace

bool fill_polygon(std::span<uint8_t> pixels, int width, const Polygon& polygon, Coverage coverage,
                  uint8_t value) {
  cv::Mat mask(static_cast<int>(pixels.size() / width), width, CV_8U, pixels.data());
  return (coverage == Coverage::centres ? fill_centres : fill_with_edge)(mask, polygon, value);
}

}  // namespace swav::image
