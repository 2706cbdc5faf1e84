#include "image/crops/renderer.h"

#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/image/pictures.h"

namespace swav::test {
namespace {

using image::Crop;
using image::CropGroup;

Image render(const Image& image, const Crop& crop) {
  static image::Renderer renderer;  // Shared, so that what one crop leaves behind would show.
  Image out;
  out.reshape(crop.geometry.x.count, crop.geometry.x.count);
  renderer.render(image, crop, out.pixels.data());
  return out;
}

Crop whole(const Image& image, int size) {
  return {.geometry = {.x = {image.width, size}, .y = {image.height, size}}};
}

CropGroup only(image::Distortion distortion) {
  distortion.ratio = {1, 1};
  distortion.jitter = distortion.grayscale = distortion.blur = 0;
  return {.size = 20, .scale = {1, 1}, .distortion = distortion};
}

}  // namespace

TEST_CASE("a resized crop is within 1 level of Pillow's, and reads nothing outside its box") {
  const auto [width, height, size] = GENERATE(table<int, int, int>(
      {{96, 96, 29}, {20, 25, 48}, {33, 21, 32}, {1, 1, 5}, {2, 900, 17}, {700, 3, 1}}));
  const Crop crop{.geometry = {.left = 3, .top = 2, .x = {width, size}, .y = {height, size}}};
  CHECK(largest_difference(render(scramble(width + 5, height + 4), crop),
                           from_pillow(fmt::format("resize/{}x{}-{}", width, height, size))) <= 1);
}

TEST_CASE("resizing is exact where no rounding is needed") {
  Image image = scramble(32, 32);
  CHECK(largest_difference(render(image, whole(image, 32)), image) == 0);
  // Halving weighs by eighths, and by sevenths at the borders.
  for (int i = 0; i < 32 * 32 * 3; ++i) image.pixels[i] = i / 96 * 3 % 5 * 56;
  CHECK(largest_difference(render(image, whole(image, 16)), from_pillow("resize/stripes")) == 0);
  const Image white{5000, 1, std::vector<uint8_t>(15000, 255)};
  CHECK(render(white, whole(white, 2)).pixels == std::vector<uint8_t>(12, 255));
}

TEST_CASE("the centre crop is torchvision's Resize and CenterCrop") {
  // The first becomes 37 x 24, and its margin of 8.5 rounds to the even 8.
  const auto [width, height, size, resize] =
      GENERATE(table<int, int, int, int>({{70, 45, 20, 24}, {1, 100'000, 8, 8}}));
  const Crop crop = image::crop_for({image::View::Kind::center, size, resize}, {width, height});
  CHECK(largest_difference(render(scramble(width, height), crop),
                           from_pillow(fmt::format("resize/centre-{}x{}", width, height))) <= 1);
}

TEST_CASE("blur is within 3 levels of Pillow's") {
  const int size = GENERATE(3, 13, 35);
  const double sigma = GENERATE(0.1, 0.3, 0.8, 1.42, 2.0);
  const Image image = scramble(size, size);
  Crop crop = whole(image, size);
  crop.colour.blur_sigma = sigma;
  CHECK(largest_difference(render(image, crop),
                           from_pillow(fmt::format("blur/{}-{:g}", size, sigma))) <= 3);
}

TEST_CASE("solarising inverts the values from 128 up") {
  const Image image = scramble(20, 20);
  Crop crop = whole(image, 20);
  crop.colour.is_solarized = true;
  Image wanted = image;
  for (uint8_t& value : wanted.pixels) value = value < 128 ? value : 255 - value;
  CHECK(largest_difference(render(image, crop), wanted) == 0);
}

TEST_CASE("flips and rotations give just the orientations they should") {
  const Image image = noise(20, 20);
  const auto seen = [&](const image::Distortion& distortion) {
    std::set<int> found;
    for (uint64_t seed = 0; seed < 50; ++seed) {
      const Image out =
          render(image, draw_crop(only(distortion), 20, 20, {seed, Purpose::augment}));
      int orientation = 8;
      while (orientation > 0 && out.pixels != stored_for(image, orientation).pixels) --orientation;
      found.insert(orientation);
    }
    return found;
  };
  CHECK(seen({.flip = 0}) == std::set{1});
  CHECK(seen({.flip = 1}) == std::set{2});
  CHECK(seen({.flip = 0, .vertical_flip = 1}) == std::set{4});
  CHECK(seen({.flip = 0, .turn = 1}) == std::set{3, 6, 8});
  CHECK(seen({.flip = 0.5, .turn = 0.75}) == std::set{1, 2, 3, 4, 5, 6, 7, 8});
}

TEST_CASE("jitters apply in their order, then grey") {
  using enum image::Jitter::Kind;
  const Image red{1, 1, {200, 0, 0}};
  Crop crop = whole(red, 1);
  crop.colour.jitters = {{{{hue, 1.0 / 3 + 1e-6}}, {}, {{saturation, 0.5}}, {{brightness, 0.5}}}};
  CHECK(render(red, crop).pixels == std::vector<uint8_t>{29, 79, 29});
  crop.colour.is_grey = true;
  CHECK(render(red, crop).pixels == std::vector<uint8_t>{58, 58, 58});
  crop = whole(red, 1);
  crop.colour.jitters = {{{{brightness, 2}}, {{contrast, 0.5}}}};
  CHECK(render(red, crop).pixels == std::vector<uint8_t>{165, 38, 38});
}

}  // namespace swav::test
