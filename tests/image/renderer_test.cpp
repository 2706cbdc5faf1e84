#include "image/renderer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/image/pictures.h"

namespace swav::test {
namespace {

using image::Crop;
using image::CropGroup;
using Line = std::vector<int>;

// Applies `change` to each channel of each row, then of each column, as Pillow orders them.
template <typename Change>
Image along_both_axes(Image image, int width, int height, Change change) {
  for (const int length : {width, height}) {
    Image transposed;
    transposed.reshape(image.height, length);
    for (int y = 0; y < image.height; ++y) {
      for (int c = 0; c < 3; ++c) {
        Line line(image.width);
        for (int x = 0; x < image.width; ++x) line[x] = image.pixels[(y * image.width + x) * 3 + c];
        line = change(line, length);
        for (int x = 0; x < length; ++x)
          transposed.pixels[(x * image.height + y) * 3 + c] = line[x];
      }
    }
    image = transposed;
  }
  return image;
}

Image pillow_resize(const Image& image, int width, int height) {
  return along_both_axes(image, width, height, [](const Line& in, int length) {
    const double scale = static_cast<double>(in.size()) / length;
    const double reach = std::max(scale, 1.0);
    Line out(length);
    for (int o = 0; o < length; ++o) {
      const double center = (o + 0.5) * scale;
      double sum = 0;
      double total = 0;
      for (int i = std::max(0.0, center - reach); i < std::ssize(in) && i < center + reach; ++i) {
        const double weight = std::max(0.0, 1 - std::abs(i + 0.5 - center) / reach);
        sum += weight * in[i];
        total += weight;
      }
      out[o] = static_cast<int>(std::lround(sum / total));
    }
    return out;
  });
}

Image pillow_blur(const Image& image, double sigma) {
  const double v = sigma * sigma / 3;
  const int l = static_cast<int>((std::sqrt(12 * v + 1) - 1) / 2);
  const double alpha = (2 * l + 1) * (l * (l + 1) - 3 * v) / (6 * (v - (l + 1) * (l + 1)));
  const auto inner = static_cast<int64_t>((1 << 24) / static_cast<float>(2 * (l + alpha) + 1));
  const int64_t outer = ((1 << 24) - (2 * l + 1) * inner) / 2;
  return along_both_axes(image, image.width, image.height, [&](Line line, int length) {
    for (int pass = 0; pass < 3; ++pass) {
      const Line in = line;
      for (int x = 0; x < length; ++x) {
        int64_t sum = 1 << 23;
        for (int step = -l - 1; step <= l + 1; ++step) {
          sum += (std::abs(step) > l ? outer : inner) * in[std::clamp(x + step, 0, length - 1)];
        }
        line[x] = static_cast<int>(sum >> 24);
      }
    }
    return line;
  });
}

Image cut(const Image& image, int left, int top, int width, int height) {
  Image part{width, height};
  for (int y = top; y < top + height; ++y) {
    std::copy_n(&image.pixels[(y * image.width + left) * 3], width * 3,
                std::back_inserter(part.pixels));
  }
  return part;
}

Image render(const Image& image, const Crop& crop) {
  static image::Renderer renderer;  // Shared, so that what one crop leaves behind would show.
  Image out;
  out.reshape(crop.x.count, crop.x.count);
  renderer.render(image, crop, out.pixels.data());
  return out;
}

Crop whole(const Image& image, int size) {
  return {.x = {image.width, size}, .y = {image.height, size}};
}

CropGroup only(image::Distortion distortion) {
  distortion.ratio = {1, 1};
  distortion.jitter = distortion.grayscale = distortion.blur = 0;
  return {.size = 20, .scale = {1, 1}, .distortion = distortion};
}

}  // namespace

TEST_CASE("a resized crop is within 1 level of Pillow's, and reads nothing outside its box") {
  const auto [width, height, size] = GENERATE(table<int, int, int>(
      {{96, 96, 29}, {40, 50, 96}, {33, 21, 32}, {1, 1, 5}, {2, 900, 17}, {700, 3, 1}}));
  const Image image = noise(width + 5, height + 4);
  const Crop crop{.left = 3, .top = 2, .x = {width, size}, .y = {height, size}};
  CHECK(largest_difference(render(image, crop),
                           pillow_resize(cut(image, 3, 2, width, height), size, size)) <= 1);
}

TEST_CASE("resizing is exact where no rounding is needed") {
  Image image = noise(32, 32);
  CHECK(largest_difference(render(image, whole(image, 32)), image) == 0);
  // Halving weighs by eighths, and by sevenths at the borders.
  for (int i = 0; i < 32 * 32 * 3; ++i) image.pixels[i] = image.pixels[i / 96] % 5 * 56;
  CHECK(largest_difference(render(image, whole(image, 16)), pillow_resize(image, 16, 16)) == 0);
  const Image white{5000, 1, std::vector<uint8_t>(15000, 255)};
  CHECK(render(white, whole(white, 2)).pixels == std::vector<uint8_t>(12, 255));
}

TEST_CASE("the centre crop is torchvision's Resize and CenterCrop") {
  const Image wide = noise(70, 45);  // Becomes 37 x 24; 8.5 rounds to the even 8.
  CHECK(largest_difference(render(wide, image::center_crop({20, 24}, 70, 45)),
                           cut(pillow_resize(wide, 37, 24), 8, 2, 20, 20)) <= 1);
  const Image thread = noise(1, 100'000);
  CHECK(largest_difference(render(thread, image::center_crop({8, 8}, 1, 100'000)),
                           cut(pillow_resize(cut(thread, 0, 49'998, 1, 4), 8, 32), 0, 12, 8, 8)) <=
        1);
}

TEST_CASE("blur is within 3 levels of Pillow's") {
  const int size = GENERATE(3, 13, 50);
  const Image image = noise(size, size);
  Crop crop = whole(image, size);
  crop.blur_sigma = GENERATE(0.1, 0.3, 0.8, 1.42, 2.0);
  CHECK(largest_difference(render(image, crop), pillow_blur(image, *crop.blur_sigma)) <= 3);
}

TEST_CASE("flips and turns give just the orientations they should") {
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
  crop.jitters = {{{{hue, 1.0 / 3 + 1e-6}}, {}, {{saturation, 0.5}}, {{brightness, 0.5}}}};
  CHECK(render(red, crop).pixels == std::vector<uint8_t>{29, 79, 29});
  crop.is_grey = true;
  CHECK(render(red, crop).pixels == std::vector<uint8_t>{58, 58, 58});
  crop = whole(red, 1);
  crop.jitters = {{{{brightness, 2}}, {{contrast, 0.5}}}};
  CHECK(render(red, crop).pixels == std::vector<uint8_t>{165, 38, 38});
}

}  // namespace swav::test
