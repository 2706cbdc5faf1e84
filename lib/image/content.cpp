#include "image/content.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace swav::image {
namespace {

constexpr double most_share_of_content = 0.1;
// Of the largest difference from the background. JPEG's ringing stays below it.
constexpr float least_share_of_contrast = 0.25;

// The first and the count of the lines from the first that stands out to the last.
std::pair<int, int> extent_of(std::span<const float> contrasts) {
  const float least = least_share_of_contrast * std::ranges::max(contrasts);
  const auto stands_out = [&](float contrast) { return contrast >= least; };
  const auto first = std::ranges::find_if(contrasts, stands_out);
  const auto last = std::ranges::find_if(contrasts.rbegin(), contrasts.rend(), stands_out).base();
  return {first - contrasts.begin(), last - first};
}

template <typename Sample>
Window find_content(const std::vector<Sample>& samples, const Window& whole, int channels) {
  std::vector<float> rows(whole.height);
  std::vector<float> columns(whole.width);
  const Sample* pixel = samples.data();
  for (float& row : rows) {
    for (float& column : columns) {
      float contrast = 0;
      for (int c = 0; c < channels; ++c) contrast += std::abs(1.0F * *pixel++ - samples[c]);
      row = std::max(row, contrast);
      column = std::max(column, contrast);
    }
  }
  const auto [left, width] = extent_of(columns);
  const auto [top, height] = extent_of(rows);
  const bool is_small = 1.0 * width * height < most_share_of_content * whole.width * whole.height;
  return is_small ? Window{left, top, width, height} : whole;
}

}  // namespace

Window content_of(const Image& image) {
  const Window whole{0, 0, image.width, image.height};
  return image.levels.empty() ? find_content(image.pixels, whole, 3)
                              : find_content(image.levels, whole, image.channels());
}

}  // namespace swav::image
