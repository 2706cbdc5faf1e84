#include "image/drawing.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <catch2/catch_test_macros.hpp>

namespace swav::image {
namespace {

Image drawn_on_black(const std::vector<DrawnBox>& boxes, int width = 400, int height = 400) {
  Image picture;
  picture.reshape(width, height);
  std::ranges::fill(picture.pixels, 0);
  draw_boxes(picture, boxes);
  return picture;
}

// The pixels that have the colour of that class, in the whole picture or in a part.
int count_colour(const Image& picture, int number,
                 const std::array<int64_t, 4>& part = {0, 0, 400, 400}) {
  int count = 0;
  for (int64_t y = part[1]; y < part[3]; ++y) {
    for (int64_t x = part[0]; x < part[2]; ++x)
      count += std::ranges::equal(class_colour(number),
                                  std::span(&picture.pixels[3 * (y * picture.width + x)], 3));
  }
  return count;
}

}  // namespace

TEST_CASE("a box is drawn inside its corners, and an empty one is not drawn") {
  const Image picture = drawn_on_black({{{10, 20, 30, 50}, 0}, {{0, 0, 0, 0}, 1}});
  CHECK(count_colour(picture, 0) == 20 * 30 - 16 * 26);
  CHECK(count_colour(picture, 0, {10, 20, 30, 50}) == count_colour(picture, 0));
  CHECK(count_colour(picture, 1) == 0);
}

TEST_CASE("labels hide neither each other nor the small objects nearby") {
  const std::vector<DrawnBox> boxes = {{{100, 100, 120, 120}, 0, "pinhole 0.91"},
                                       {{130, 100, 150, 120}, 1, "spur 0.85"},
                                       {{110, 82, 124, 96}, 2, "short 0.77"},
                                       {{370, 0, 400, 12}, 3, "open 0.60"}};
  const Image together = drawn_on_black(boxes);
  for (const DrawnBox& box : boxes) {
    CAPTURE(box.label);
    const int alone = count_colour(drawn_on_black({box}), box.number);
    CHECK(alone > count_colour(drawn_on_black({{box.corners, box.number}}), box.number));
    CHECK(count_colour(together, box.number) == alone);
  }
}

TEST_CASE("a region's name lies in it, and not in a region that it surrounds") {
  std::vector<uint8_t> classes;
  for (int y = 0; y < 400; ++y) {
    for (int x = 0; x < 400; ++x) {
      const double radius = std::hypot(x - 200, y - 200);
      classes.push_back((radius < 150) + (radius < 70));
    }
  }
  const auto drawn = [&](const std::vector<std::string>& names) {
    Image picture = drawn_on_black({});
    draw_regions(picture, classes, names, no_class);
    return picture.pixels;
  };
  const auto unnamed = drawn({"", "", ""});
  for (int number = 0; number < 3; ++number) {
    std::vector<std::string> names(3);
    names[number] = "cell";
    const auto named = drawn(names);
    std::set<int> covered;
    for (size_t i = 0; i < named.size(); ++i) {
      if (named[i] != unnamed[i]) covered.insert(classes[i / 3]);
    }
    CHECK(covered == std::set{number});
  }
}

TEST_CASE("a class that is named by its colour in the masks is drawn in that colour") {
  std::vector<uint8_t> classes(size_t{400} * 400, 1);
  std::fill_n(classes.begin(), classes.size() / 2, 0);
  Image picture = drawn_on_black({});
  draw_regions(picture, classes, std::vector<std::string>{"#00fe00", "#1 weed"}, no_class);
  const auto first = std::span(picture.pixels).subspan(size_t{3} * (400 * 20 + 20), 3);
  CHECK(std::ranges::equal(first, std::array{0, 127, 0}));
  CHECK(count_colour(picture, 0) == 0);
  CHECK(count_colour(picture, 1) > 0);
}

TEST_CASE("a label that is larger than its image is cut off") {
  const Image picture = drawn_on_black({{{-5, 1, 3, 1e12}, 0, "a long name 0.99"}}, 6, 4);
  CHECK(count_colour(picture, 0, {3, 0, 6, 1}) > 0);
}

TEST_CASE("heat that is usual for a good part leaves it as it is") {
  const auto is_coloured = [](double share_of_threshold) {
    Image picture = drawn_on_black({}, 8, 8);
    draw_heat(picture, std::vector<uint8_t>(64, std::lround(share_of_threshold * heat_threshold)));
    return std::ranges::max(picture.pixels) > 0;
  };
  CHECK_FALSE(is_coloured(0.85));
  CHECK(is_coloured(0.95));
}

}  // namespace swav::image
