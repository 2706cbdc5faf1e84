// What becomes of transparent pixels.

#include <algorithm>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

constexpr int min_light = 3 * 192;  // red, green and blue together

void composite(int background, Image& image, std::span<const uint8_t> alpha, int opaque) {
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    const int share = alpha[i / 3];
    image.pixels[i] =
        (image.pixels[i] * share + background * (opaque - share) + opaque / 2) / opaque;
  }
}

// On white, unless all that is visible would vanish there.
Omitted::Alpha flatten(Image& image, std::span<const uint8_t> alpha) {
  const auto [least, most] = std::ranges::minmax(alpha);
  const int opaque = most == 1 ? 1 : 255;  // A mask may be saved as 0 and 1.
  if (least == opaque) return Omitted::Alpha::none;
  bool is_light = most > 0;
  for (size_t i = 0; i < alpha.size() && is_light; ++i) {
    const uint8_t* pixel = &image.pixels[3 * i];
    is_light = 2 * alpha[i] <= most || pixel[0] + pixel[1] + pixel[2] >= min_light;
  }
  composite(is_light ? 0 : 255, image, alpha, opaque);
  return Omitted::Alpha::flattened;
}

// A picture that has only one colour is painted through its alpha. Any other keeps its colours.
Omitted::Alpha drop(Image& image, std::span<const uint8_t> alpha, int noise) {
  if (std::ranges::adjacent_find(alpha, std::not_equal_to()) == alpha.end())
    return Omitted::Alpha::none;
  const uint8_t* ink = &image.pixels[3 * (std::ranges::max_element(alpha) - alpha.begin())];
  int64_t lead = 0;  // of the clear pixels that have the ink's colour over those that have not
  for (size_t i = 0; i < alpha.size(); ++i) {
    const bool is_ink = std::equal(ink, ink + 3, &image.pixels[3 * i],
                                   [&](int a, int b) { return std::abs(a - b) <= noise; });
    if (alpha[i] > 0 && !is_ink) return Omitted::Alpha::dropped;
    if (alpha[i] == 0) lead += is_ink ? 1 : -1;
  }
  if (lead < 0) return Omitted::Alpha::dropped;  // The stored colours show the drawing.
  composite(ink[0] + ink[1] + ink[2] < 3 * 128 ? 255 : 0, image, alpha, 255);
  return Omitted::Alpha::flattened;
}

}  // namespace

Omitted::Alpha apply_alpha(Image& image, const Extras& extras, Decoding::Alpha rule) {
  return rule == Decoding::Alpha::flatten ? flatten(image, extras.alpha)
                                          : drop(image, extras.alpha, extras.noise);
}

}  // namespace swav::image
