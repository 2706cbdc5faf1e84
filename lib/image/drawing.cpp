#include "image/drawing.h"

#include <algorithm>
#include <cmath>

#include "image/renderer.h"

namespace swav::image {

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

void draw_box(Image& image, const std::array<double, 4>& corners, int number) {
  const auto within = [](double value, int size) {
    return std::clamp<int64_t>(std::llround(value), 0, size);
  };
  const int64_t left = within(corners[0], image.width);
  const int64_t top = within(corners[1], image.height);
  const int64_t right = within(corners[2], image.width);
  const int64_t bottom = within(corners[3], image.height);
  const int thickness = 1 + std::max(image.width, image.height) / 300;
  const std::array<uint8_t, 3> colour = class_colour(number);
  for (int64_t y = top; y < bottom; ++y) {
    for (int64_t x = left; x < right; ++x) {
      if (std::min({x - left, right - 1 - x, y - top, bottom - 1 - y}) < thickness)
        std::ranges::copy(colour, &image.pixels[(y * image.width + x) * 3]);
    }
  }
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
