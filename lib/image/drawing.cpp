#include "image/drawing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "image/renderer.h"

namespace swav::image {
namespace {

using Contours = std::vector<std::vector<cv::Point>>;

constexpr size_t longest_label = 32;  // characters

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

// Above `object` if there is room, and else below it.
void draw_label(Image& image, const cv::Rect& object, const std::string& text, int number) {
  const double scale = std::max(0.3, std::max(image.width, image.height) / 800.0);
  const int weight = std::max<int>(1, std::lround(1.5 * scale));
  int descent = 0;
  const cv::Size size = cv::getTextSize(text, cv::FONT_HERSHEY_SIMPLEX, scale, weight, &descent);
  cv::Rect plate(0, object.y - size.height - descent - 2, size.width + 2,
                 size.height + descent + 2);
  plate.x = std::max(std::min(object.x, image.width - plate.width), 0);
  if (plate.y < 0) plate.y = object.br().y + plate.height <= image.height ? object.br().y : 0;
  const cv::Scalar colour = ink(class_colour(number));
  const bool is_light = colour.dot({0.3, 0.59, 0.11}) > 140;
  cv::Mat canvas = canvas_of(image);
  cv::rectangle(canvas, plate, colour, cv::FILLED);
  cv::putText(canvas, text, {plate.x + 1, plate.y + size.height + 1}, cv::FONT_HERSHEY_SIMPLEX,
              scale, cv::Scalar::all(is_light ? 0 : 255), weight, cv::LINE_AA);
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

void tint(Image& image, std::span<const uint8_t> classes) {
  std::array<std::array<uint8_t, 3>, no_class> colours{};
  for (int number = 0; number < no_class; ++number) colours.at(number) = class_colour(number);
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    if (classes[i / 3] != no_class)
      image.pixels[i] = (image.pixels[i] + colours.at(classes[i / 3]).at(i % 3)) / 2;
  }
}

void draw_regions(Image& image, std::span<const uint8_t> classes,
                  std::span<const std::string> names, int background) {
  const bool has_background = background != no_class;
  if (!has_background) tint(image, classes);
  std::array<bool, no_class + 1> is_present{};
  for (const uint8_t number : classes) is_present.at(number) = true;
  std::vector<std::pair<int, cv::Rect>> largest;
  for (int number = 0; number < std::ssize(names); ++number) {
    if (number == background || !is_present.at(number)) continue;
    const Contours contours = draw_outlines(image, plane_of(classes, image) == number,
                                            class_colour(number), has_background);
    const cv::Rect box = cv::boundingRect(*std::ranges::max_element(
        contours, {}, [](const auto& contour) { return cv::contourArea(contour); }));
    largest.emplace_back(number,
                         has_background ? box : cv::Rect((box.tl() + box.br()) / 2, cv::Size()));
  }
  for (const auto& [number, box] : largest)
    draw_label(image, box, label_of(names[number], number), number);
}

void draw_box(Image& image, const std::array<double, 4>& corners, int number,
              const std::string& label) {
  const auto within = [](double value, int size) {
    return std::clamp<int64_t>(std::llround(value), 0, size);
  };
  const int64_t left = within(corners[0], image.width);
  const int64_t top = within(corners[1], image.height);
  const int64_t right = within(corners[2], image.width);
  const int64_t bottom = within(corners[3], image.height);
  const int thickness = line_width(image);
  const std::array<uint8_t, 3> colour = class_colour(number);
  for (int64_t y = top; y < bottom; ++y) {
    for (int64_t x = left; x < right; ++x) {
      if (std::min({x - left, right - 1 - x, y - top, bottom - 1 - y}) < thickness)
        std::ranges::copy(colour, &image.pixels[(y * image.width + x) * 3]);
    }
  }
  if (!label.empty())
    draw_label(image, cv::Rect(left, top, right - left, bottom - top), label, number);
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
  constexpr double faintest = 0.75 * heat_threshold;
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
