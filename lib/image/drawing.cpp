#include "image/drawing.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "image/crops/renderer.h"

namespace swav::image {
namespace {

using Contours = std::vector<std::vector<cv::Point>>;

constexpr size_t longest_label = 32;         // characters
constexpr double largest_kept_clear = 0.25;  // of an image's area

cv::Mat canvas_of(Image& image) {
  return {image.height, image.width, CV_8UC3, image.pixels.data()};
}

cv::Scalar ink(const std::array<uint8_t, 3>& colour) {
  return {1.0 * colour[0], 1.0 * colour[1], 1.0 * colour[2]};
}

// Lines and letters grow with the image, so that they survive in a thumbnail.
int line_width(const Image& image) { return 1 + std::max(image.width, image.height) / 300; }

cv::Mat plane_of(std::span<const uint8_t> values, const Image& image) {
  return cv::_InputArray(values.data(), static_cast<int>(values.size()))
      .getMat()
      .reshape(1, image.height);
}

Contours draw_outlines(Image& image, cv::Mat region, const std::array<uint8_t, 3>& colour,
                       bool is_outside) {
  const int width = line_width(image);
  if (is_outside) cv::dilate(region, region, cv::Mat::ones(2 * width + 1, 2 * width + 1, CV_8U));
  Contours contours;
  cv::findContours(region, contours, cv::RETR_LIST, cv::CHAIN_APPROX_SIMPLE);
  cv::polylines(canvas_of(image), contours, /*isClosed=*/true, ink(colour),
                is_outside ? width : (width + 1) / 2);
  return contours;
}

// The point that is furthest from the edges. The middle of a ring's box would lie in its hole.
cv::Point deepest_in(const cv::Mat& region) {
  cv::Mat framed;
  cv::copyMakeBorder(region, framed, 1, 1, 1, 1, cv::BORDER_CONSTANT, 0);
  cv::Mat depths;
  cv::distanceTransform(framed, depths, cv::DIST_L1, cv::DIST_MASK_3, CV_8U);
  cv::Point deepest;
  cv::minMaxLoc(depths, nullptr, nullptr, nullptr, &deepest);
  return deepest - cv::Point(1, 1);
}

struct Label {
  cv::Rect object;
  std::string text;
  int number;
};

// Of the places that touch `object`, the first that covers the fewest pixels of `taken`. If the
// object is a point, the first place is right on it.
cv::Rect place_beside(const cv::Rect& object, cv::Size size, const cv::Mat& taken) {
  const cv::Point before = object.tl() - cv::Point(size);
  const cv::Point after = object.br();
  const cv::Point flush = after - cv::Point(size);
  std::array<cv::Point, 8> places = {{{object.x, before.y},
                                      {object.x, after.y},
                                      {flush.x, before.y},
                                      {flush.x, after.y},
                                      {after.x, object.y},
                                      {before.x, object.y},
                                      {after.x, flush.y},
                                      {before.x, flush.y}}};
  if (object.empty()) places.front() = (before + after) / 2;
  for (cv::Point& place : places) {
    place = {std::max(std::min(place.x, taken.cols - size.width), 0),
             std::max(std::min(place.y, taken.rows - size.height), 0)};
  }
  const auto plate_at = [&](cv::Point place) {
    return cv::Rect(place, size) & cv::Rect({}, taken.size());
  };
  return plate_at(std::ranges::min(
      places, {}, [&](cv::Point place) { return cv::countNonZero(taken(plate_at(place))); }));
}

void draw_labels(Image& image, std::span<const Label> labels) {
  const double scale = std::max(0.3, std::max(image.width, image.height) / 800.0);
  const int weight = std::max<int>(1, std::lround(1.5 * scale));
  cv::Mat canvas = canvas_of(image);
  cv::Mat taken = cv::Mat::zeros(canvas.size(), CV_8U);
  // A label may lie in an object that is much larger, or there would be no room around small ones.
  for (const Label& label : labels) {
    if (label.object.area() < largest_kept_clear * canvas.total())
      cv::rectangle(taken, label.object, 1, cv::FILLED);
  }
  for (const auto& [object, text, number] : labels) {
    if (text.empty()) continue;
    int descent = 0;
    const cv::Size size = cv::getTextSize(text, cv::FONT_HERSHEY_SIMPLEX, scale, weight, &descent);
    const cv::Rect plate = place_beside(object, size + cv::Size(2, descent + 2), taken);
    const cv::Scalar colour = ink(overlay_colour(text, number));
    const bool is_light = colour.dot({0.3, 0.59, 0.11}) > 140;
    taken(plate) = 1;
    canvas(plate) = colour;
    cv::putText(canvas, text, {plate.x + 1, plate.y + size.height + 1}, cv::FONT_HERSHEY_SIMPLEX,
                scale, cv::Scalar::all(is_light ? 0 : 255), weight, cv::LINE_AA);
  }
}

}  // namespace

// Hues a golden angle apart, in three shades.
std::array<uint8_t, 3> class_colour(int number) {
  const double hue = 6 * std::fmod(0.58 + 0.381966 * number, 1.0);
  constexpr std::array<std::array<double, 2>, 3> shades = {{{30, 255}, {0, 170}, {140, 255}}};
  const auto [dark, light] = shades.at(number / 4 % 3);
  std::array<uint8_t, 3> colour{};
  for (int channel = 0; channel < 3; ++channel) {
    const double distance = std::abs(std::remainder(hue - 2 * channel, 6.0));
    colour.at(channel) = std::lrint(std::lerp(dark, light, std::clamp(2 - distance, 0.0, 1.0)));
  }
  return colour;
}

std::optional<std::array<uint8_t, 3>> parse_colour(std::string_view word) {
  uint32_t rgb = 0;
  if (word.size() != 7 || word[0] != '#' ||
      std::from_chars(word.begin() + 1, word.end(), rgb, 16).ptr != word.end())
    return std::nullopt;
  return std::array{static_cast<uint8_t>(rgb >> 16), static_cast<uint8_t>(rgb >> 8),
                    static_cast<uint8_t>(rgb)};
}

std::array<uint8_t, 3> overlay_colour(std::string_view label, int number) {
  return parse_colour(label.substr(0, label.find(' '))).value_or(class_colour(number));
}

void tint(Image& image, std::span<const uint8_t> classes, std::span<const std::string> names) {
  std::array<std::array<uint8_t, 3>, no_class> colours{};
  for (int number = 0; number < std::ssize(names); ++number)
    colours.at(number) = overlay_colour(names[number], number);
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    if (classes[i / 3] != no_class)
      image.pixels[i] = (image.pixels[i] + colours.at(classes[i / 3]).at(i % 3)) / 2;
  }
}

void draw_regions(Image& image, std::span<const uint8_t> classes,
                  std::span<const std::string> names, int background) {
  const bool has_background = background != no_class;
  if (!has_background) tint(image, classes, names);
  std::array<bool, no_class + 1> is_present{};
  for (const uint8_t number : classes) is_present.at(number) = true;
  std::vector<Label> labels;
  for (int number = 0; number < std::ssize(names); ++number) {
    if (number == background || !is_present.at(number)) continue;
    const cv::Mat region = plane_of(classes, image) == number;
    const Contours contours =
        draw_outlines(image, region, overlay_colour(names[number], number), has_background);
    const cv::Rect box = cv::boundingRect(*std::ranges::max_element(
        contours, {}, [](const auto& contour) { return cv::contourArea(contour); }));
    labels.push_back({has_background ? box : cv::Rect(deepest_in(region), cv::Size()),
                      label_of(names[number], number), number});
  }
  draw_labels(image, labels);
}

void draw_boxes(Image& image, std::span<const DrawnBox> boxes) {
  const auto within = [&](double x, double y) {
    return cv::Point(std::lround(std::clamp<double>(x, 0, image.width)),
                     std::lround(std::clamp<double>(y, 0, image.height)));
  };
  cv::Mat canvas = canvas_of(image);
  std::vector<Label> labels;
  for (const auto& [corners, number, text] : boxes) {
    const cv::Rect box(within(corners[0], corners[1]), within(corners[2], corners[3]));
    cv::Rect ring = box;
    for (int inset = 0; inset < line_width(image) && !ring.empty(); ++inset) {
      cv::rectangle(canvas, ring, ink(overlay_colour(text, number)));
      ring += cv::Point(1, 1);
      ring -= cv::Size(2, 2);
    }
    labels.push_back({box, text, number});
  }
  draw_labels(image, labels);
}

std::string label_of(const std::string& name, int number) {
  const bool is_ascii = std::ranges::all_of(name, [](char c) { return c >= ' ' && c <= '~'; });
  return is_ascii ? name.substr(0, longest_label) : std::to_string(number);
}

// Its lightness rises with the level, so that it reads in grey too.
std::array<uint8_t, 3> heat_colour(int level) {
  static const cv::Mat colours = [] {
    cv::Mat levels(1, 256, CV_8U);
    std::iota(levels.begin<uint8_t>(), levels.end<uint8_t>(), 0);
    cv::applyColorMap(levels, levels, cv::COLORMAP_INFERNO);
    return levels;
  }();
  const auto& bgr = colours.at<cv::Vec3b>(level);
  return {bgr[2], bgr[1], bgr[0]};
}

void draw_heat(Image& image, std::span<const uint8_t> heat) {
  // The median patch of a good part has three quarters of the threshold, and few have more than
  // this.
  constexpr double faintest = 0.9 * heat_threshold;
  constexpr double opacity = 0.4;  // from the threshold on
  for (size_t i = 0; i < heat.size(); ++i) {
    if (heat[i] <= faintest) continue;
    const double share =
        opacity * std::min((heat[i] - faintest) / (heat_threshold - faintest), 1.0);
    for (uint8_t* value = &image.pixels[3 * i]; const uint8_t level : heat_colour(heat[i])) {
      *value = std::lrint(std::lerp(1.0 * *value, 1.0 * level, share));
      ++value;
    }
  }
  draw_outlines(image, plane_of(heat, image) > heat_threshold, heat_colour(230),
                /*is_outside=*/true);
}

Image shrunk(const Image& image, int most) {
  const int64_t longest = std::max(image.width, image.height);
  if (longest <= most) return image;
  Image small;
  small.reshape(std::max<int>(1, int64_t{most} * image.width / longest),
                std::max<int>(1, int64_t{most} * image.height / longest));
  Renderer().render(image, {stretch({0, 0, image.width, image.height}, small.width, small.height)},
                    small.pixels.data());
  return small;
}

}  // namespace swav::image
