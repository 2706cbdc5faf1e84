#include "image/crops/crop.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace swav::image {
namespace {

// Python's round(), which takes halves to the even neighbour.
int64_t round_even(double x) { return std::llrint(x); }

bool fits_long_images(const CropGroup& group) { return !group.is_stretched && group.reaches_ends; }

// The width over height that a group's ratios are relative to.
double base_ratio(const CropGroup& group, double of_image) {
  if (group.is_stretched == true) return of_image;
  const double of_crop = 1.0 * group.columns() / group.size;
  if (!fits_long_images(group)) return of_crop;
  const auto [least, most] = group.distortion.ratio;
  return std::clamp(of_crop, of_image / std::max(most, 1.0), of_image / std::min(least, 1.0));
}

Window draw_window(const CropGroup& group, int width, int height, Random& random) {
  const double own = base_ratio(group, 1.0 * width / height);
  const double narrowest = own * group.distortion.ratio[0];
  const double widest = own * group.distortion.ratio[1];
  const auto anywhere = [&](int w, int h) {
    const auto top = static_cast<int>(random.below(height - h + 1));
    return Window{static_cast<int>(random.below(width - w + 1)), top, w, h};
  };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = random.uniform(group.scale[0], group.scale[1]) * width * height;
    const double ratio = narrowest * std::pow(widest / narrowest, random.uniform());
    const int64_t w = round_even(std::sqrt(area * ratio));
    const int64_t h = round_even(std::sqrt(area / ratio));
    if (w > 0 && w <= width && h > 0 && h <= height) return anywhere(w, h);
  }
  const int w = std::clamp<int64_t>(round_even(height * widest), 1, width);
  const int h = std::clamp<int64_t>(round_even(width / narrowest), 1, height);
  return group.reaches_ends ? anywhere(w, h) : Window{(width - w) / 2, (height - h) / 2, w, h};
}

Geometry draw_geometry(const CropGroup& group, const Window& window, Random& random) {
  Geometry geometry = stretch(window, group.columns(), group.size);
  geometry.x.reversed = random.chance(group.distortion.flip);
  geometry.y.reversed = random.chance(group.distortion.vertical_flip);
  if (random.chance(group.distortion.turn)) {
    const int64_t quarters = 1 + random.below(3);  // anticlockwise, after the flips
    geometry.x.reversed ^= quarters <= 2;
    geometry.y.reversed ^= quarters >= 2;
    geometry.is_transposed = quarters != 2;
  }
  return geometry;
}

std::array<std::optional<Jitter>, 4> draw_jitters(const Distortion& d, Random& random) {
  const std::array strengths = {d.brightness, d.contrast, d.saturation, d.hue};
  std::array<std::optional<Jitter>, 4> jitters;
  for (int i = 0; i < 4; ++i) {
    const auto kind = static_cast<Jitter::Kind>(i);
    if (const double x = strengths[i] * d.jitter_strength; x > 0) {
      jitters[i] = {kind, kind == Jitter::Kind::hue ? random.uniform(-x, x)
                                                    : random.uniform(std::max(0.0, 1 - x), 1 + x)};
    }
    std::swap(jitters[i], jitters[random.below(i + 1)]);
  }
  return jitters;
}

Colour draw_colour(const Distortion& d, Random& random) {
  Colour colour;
  if (random.chance(d.jitter)) colour.jitters = draw_jitters(d, random);
  colour.is_grey = random.chance(d.grayscale);
  if (random.chance(d.blur)) colour.blur_sigma = random.uniform(0.1, 2);
  colour.is_solarized = d.solarize > 0 && random.chance(d.solarize);
  if (d.band_gain + d.band_offset + d.band_drop + d.noise > 0) colour.bands = {d, random};
  return colour;
}

constexpr double max_share_of_content = 0.1;
// Of the largest difference from the background. JPEG's ringing stays below it.
constexpr float min_share_of_contrast = 0.25;

// The first and the count of the lines from the first that stands out to the last.
std::pair<int, int> extent_of(std::span<const float> contrasts) {
  const float least = min_share_of_contrast * std::ranges::max(contrasts);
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
  const bool is_small = 1.0 * width * height < max_share_of_content * whole.width * whole.height;
  return is_small ? Window{left, top, width, height} : whole;
}

}  // namespace

std::array<double, 2> Geometry::to_crop(std::array<double, 2> point) const {
  const auto along = [](const kernels::Resampling& axis, double source) {
    const double place = source * axis.resized / axis.length - axis.offset;
    return axis.reversed ? axis.count - place : place;
  };
  point = {along(x, point[0] - left), along(y, point[1] - top)};
  return is_transposed ? std::array{point[1], point[0]} : point;
}

std::array<double, 2> Geometry::to_image(std::array<double, 2> point) const {
  const auto along = [](const kernels::Resampling& axis, double place) {
    return ((axis.reversed ? axis.count - place : place) + axis.offset) * axis.length /
           axis.resized;
  };
  if (is_transposed) std::swap(point[0], point[1]);
  return {left + along(x, point[0]), top + along(y, point[1])};
}

Geometry stretch(const Window& window, int width, int height) {
  return {.left = window.left,
          .top = window.top,
          .x = {.length = window.width, .resized = width},
          .y = {.length = window.height, .resized = height}};
}

Crop draw_crop(const CropGroup& group, int width, int height, Random random,
               std::optional<Window> window) {
  if (!window) window = draw_window(group, width, height, random);
  return {draw_geometry(group, *window, random), draw_colour(group.distortion, random)};
}

Window draw_window_around(const CropGroup& group, int width, int height,
                          std::array<double, 2> point, Random& random) {
  Window window = draw_window(group, width, height, random);
  const auto start = [&](double place, int length, int whole) {
    return std::clamp<int>(std::lround(place - random.uniform(0.2, 0.8) * length), 0,
                           whole - length);
  };
  window.left = start(point[0], window.width, width);
  window.top = start(point[1], window.height, height);
  return window;
}

Window content_of(const Image& image) {
  const Window whole{0, 0, image.width, image.height};
  return image.levels.empty() ? find_content(image.pixels, whole, 3)
                              : find_content(image.levels, whole, image.channels());
}

Crop crop_for(const View& view, const Image& image) {
  if (view.kind == View::Kind::content) return {stretch(content_of(image), view.size, view.size)};
  const auto [width, height] = std::pair(image.width, image.height);
  if (view.is_whole()) return {stretch({0, 0, width, height}, view.size, view.size)};
  const int64_t short_side = std::min(width, height);
  const auto axis = [&](int length) -> kernels::Resampling {
    const int64_t resized = int64_t{view.resize} * length / short_side;
    return {length, resized, round_even(static_cast<double>(resized - view.size) / 2), view.size};
  };
  return {.geometry = {.x = axis(width), .y = axis(height)}};
}

Detail detail_for(const Views& views) {
  // The margin leaves the last halving to the antialiasing filter, as other tools' evaluation does.
  if (const auto* view = std::get_if<View>(&views))
    return {(view->kind == View::Kind::content ? 16.0 : 2.0) * view->resize, 0};

  Detail need{0, 0};
  for (const CropGroup& group : std::get<std::vector<CropGroup>>(views)) {
    const auto [narrowest, widest] = group.distortion.ratio;
    const double elongation = std::max(1 / narrowest, widest);
    need.area = std::max(need.area, elongation * group.size * group.columns() / group.scale[0]);
    need.short_side = std::max(need.short_side, elongation * std::max(group.size, group.columns()));
    if (fits_long_images(group))
      need.short_side = std::max(need.short_side, group.size / std::sqrt(group.scale[0]));
  }
  return need;
}

}  // namespace swav::image
