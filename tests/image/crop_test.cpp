#include "image/crops/crop.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

namespace swav::test {
namespace {

using image::Crop;
using image::CropGroup;
using image::Jitter;

std::vector<Crop> draw_many(const CropGroup& group, int width, int height) {
  std::vector<Crop> crops(4000);
  for (uint64_t i = 0; i < crops.size(); ++i) {
    crops[i] = draw_crop(group, width, height, Random(7, Purpose::augment, {i}));
  }
  return crops;
}

template <typename Measure>
double mean_of(const std::vector<Crop>& crops, Measure measure) {
  double sum = 0;
  for (const Crop& crop : crops) sum += measure(crop);
  return sum / static_cast<double>(crops.size());
}

bool is_near(double value, double expected, double tolerance = 0.03) {
  return std::abs(value - expected) < tolerance;
}

}  // namespace

TEST_CASE("crops reach both ends of a long image, and are torchvision's on a photo") {
  const bool keeps_shape = GENERATE(false, true);
  CropGroup group{.scale = {0.75, 1}, .reaches_ends = true};
  if (keeps_shape) group.is_stretched = false;
  const auto crops = draw_many(group, 1000, 100);
  CHECK(std::ranges::any_of(crops, [](const Crop& c) { return c.geometry.left < 5; }));
  CHECK(std::ranges::any_of(
      crops, [](const Crop& c) { return c.geometry.left + c.geometry.x.length > 995; }));
  const double width = mean_of(crops, [](const Crop& c) { return c.geometry.x.length; });
  CHECK((keeps_shape ? width == 133 : width > 800));

  const auto window = [](const Crop& c) {
    return std::array{c.geometry.left, c.geometry.top, c.geometry.x.length, c.geometry.y.length};
  };
  CHECK(std::ranges::equal(draw_many({.reaches_ends = true}, 500, 400), draw_many({}, 500, 400), {},
                           window, window));
}

TEST_CASE("boxes are uniform in area, log ratio and place") {
  const auto crops = draw_many({.scale = {0.05, 0.15}}, 500, 400);
  const auto area = [](const Crop& c) {
    return c.geometry.x.length * c.geometry.y.length / 200'000.0;
  };
  const auto log_ratio = [](const Crop& c) {
    return std::log(1.0 * c.geometry.x.length / c.geometry.y.length);
  };
  CHECK(std::ranges::all_of(crops, [&](const Crop& c) {
    return c.geometry.left >= 0 && c.geometry.left + c.geometry.x.length <= 500 &&
           c.geometry.top >= 0 && c.geometry.top + c.geometry.y.length <= 400 &&
           is_near(area(c), 0.1, 0.052) && is_near(log_ratio(c), 0, 0.3);
  }));
  CHECK(is_near(mean_of(crops, area), 0.1, 0.002));
  CHECK(is_near(mean_of(crops, log_ratio), 0, 0.008));
  CHECK(is_near(
      mean_of(crops, [](const Crop& c) { return c.geometry.left / (500.0 - c.geometry.x.length); }),
      0.5));
  CHECK(is_near(
      mean_of(crops, [](const Crop& c) { return c.geometry.top / (400.0 - c.geometry.y.length); }),
      0.5));
}

TEST_CASE("an image that fits no box gives its middle") {
  const image::Geometry wide = draw_many({.scale = {0.5, 1}}, 1000, 30)[0].geometry;
  CHECK(std::tuple(wide.left, wide.top, wide.x.length, wide.y.length) ==
        std::tuple(480, 0, 40, 30));
  const image::Geometry tall = draw_many({.scale = {0.5, 1}}, 30, 1001)[0].geometry;
  CHECK(std::tuple(tall.left, tall.top, tall.x.length, tall.y.length) ==
        std::tuple(0, 480, 30, 40));
}

TEST_CASE("distortions come with SwAV's probabilities, in every order") {
  const auto crops = draw_many({}, 100, 100);
  CHECK(is_near(mean_of(crops, [](const Crop& c) { return c.geometry.x.reversed; }), 0.5));
  CHECK(
      is_near(mean_of(crops, [](const Crop& c) { return c.colour.jitters[0].has_value(); }), 0.8));
  CHECK(is_near(mean_of(crops, [](const Crop& c) { return c.colour.is_grey; }), 0.2));
  CHECK(is_near(mean_of(crops, [](const Crop& c) { return c.colour.blur_sigma.value_or(0); }),
                0.525));
  std::set<int> orders;
  for (const Crop& crop : crops) {
    int order = 0;
    for (const auto& jitter : crop.colour.jitters)
      order = 4 * order + (jitter ? static_cast<int>(jitter->kind) : 0);
    if (order > 0) orders.insert(order);
  }
  CHECK(orders.size() == 24);
}

TEST_CASE("each jitter has its own strength, and none at 0") {
  const CropGroup group{
      .distortion = {.jitter_strength = 0.5, .brightness = 3, .contrast = 0.4, .saturation = 0}};
  std::array<std::set<double>, 4> amounts;
  for (const Crop& crop : draw_many(group, 100, 100)) {
    for (const auto& jitter : crop.colour.jitters) {
      if (jitter) amounts[static_cast<int>(jitter->kind)].insert(jitter->amount);
    }
  }
  const auto spans = [&](Jitter::Kind kind, double low, double high) {
    const std::set<double>& seen = amounts[static_cast<int>(kind)];
    return is_near(*seen.begin(), low, 0.005) && is_near(*seen.rbegin(), high, 0.005);
  };
  CHECK(spans(Jitter::Kind::brightness, 0, 2.5));
  CHECK(spans(Jitter::Kind::contrast, 0.8, 1.2));
  CHECK(spans(Jitter::Kind::hue, -0.1, 0.1));
  CHECK(amounts[static_cast<int>(Jitter::Kind::saturation)].empty());
}

TEST_CASE("no crop of a reduced image is enlarged") {
  const auto [width, height, expected] = GENERATE(table<int, int, int>(
      {{500, 375, 1}, {1920, 1080, 2}, {4000, 3000, 4}, {60'000, 700, 2}, {9000, 6000, 8}}));
  const std::vector<CropGroup> groups = image::AugmentOptions().crops;
  const int factor = image::detail_for(groups).reduction(width, height);
  CHECK(factor == expected);
  for (const CropGroup& group : groups) {
    CHECK(
        std::ranges::all_of(draw_many(group, width / factor, height / factor), [&](const Crop& c) {
          return factor == 1 || std::min(c.geometry.x.length, c.geometry.y.length) >= group.size;
        }));
  }
}

}  // namespace swav::test
