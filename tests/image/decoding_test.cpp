#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "image/crops/crop.h"
#include "image/raster.h"
#include "tests/image/encoders.h"
#include "tests/image/pictures.h"

namespace swav::test {
namespace {

using namespace std::string_literals;
using Catch::Matchers::ContainsSubstring;

// A thousand and one values, evenly from `first` to `last`.
std::vector<float> ramp(double first, double last) {
  std::vector<float> values(1001);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::lerp(first, last, i / 1000.0);
  return values;
}

std::array<double, 2> range_for(const std::vector<std::vector<float>>& images) {
  image::ValueSpread all;
  for (const std::vector<float>& values : images)
    all.add(image::scale_to_bytes(values, {}, std::vector<uint8_t>(values.size()).data()));
  return all.range();
}

std::vector<uint8_t> scaled(const std::vector<float>& values, double low, double high) {
  std::vector<uint8_t> bytes(values.size());
  image::scale_to_bytes(values, {.value_range = {low, high}}, bytes.data());
  return bytes;
}

}  // namespace

TEST_CASE("a set that fills a usual depth gets that depth's range") {
  using Range = std::array<double, 2>;
  CHECK(range_for({ramp(0, 900), ramp(100, 3500)}) == Range{0, 4095});
  CHECK(range_for({ramp(500, 40'000)}) == Range{0, 65535});
  CHECK(range_for({ramp(0.1, 0.7)}) == Range{0, 1});
  CHECK(range_for({{257, 514, 771}}) == Range{0, 65535});
}

TEST_CASE("a narrow band of values gets its own range, whatever else the images hold") {
  const std::array<double, 2> range = range_for({ramp(29'500, 29'600), ramp(29'550, 29'700)});
  CHECK(range == std::array<double, 2>{29'490, 29'710});
  for (const float intruder : {0.0F, 65535.0F, -9999.0F, NAN, INFINITY}) {
    std::vector<float> spoilt = ramp(29'500, 29'600);
    spoilt[500] = intruder;
    CHECK(range_for({spoilt, ramp(29'550, 29'700)}) == range);
  }
  CHECK(range_for({ramp(-1000, 1000)}) == std::array<double, 2>{-1100, 1100});
}

TEST_CASE("a given range keeps brightness, and refuses values in other units") {
  CHECK(scaled({0, 100, 140, 200, 210, NAN}, 100, 200) ==
        std::vector<uint8_t>{0, 0, 102, 255, 255, 0});
  CHECK(scaled({10, 20}, 0, 65535) == std::vector<uint8_t>{0, 0});
  CHECK_THROWS_WITH(scaled(ramp(1, 65535), 0, 4095), ContainsSubstring("from 1 to 65535"));
  CHECK_THROWS_WITH(scaled(ramp(0, 1), 0, 4095), ContainsSubstring("--value-range"));
}

TEST_CASE("PNG, TIFF and PNM take the same range") {
  const std::string samples = "\x01\x01\x02\x02\x03\x03";
  for (const std::string& file :
       {png_file(3, 1, samples, {PNG_COLOR_TYPE_GRAY, 16}),
        tiff_file(3, 1, samples, {PHOTOMETRIC_MINISBLACK, 1, 16}), "P5 3 1 65535\n" + samples}) {
    CHECK(greys_of(file, {.value_range = {257, 1542}}) == std::vector{0, 51, 102});
    image::Raster raster;
    image::decode_raster(file, image::Decoding(), raster);
    CHECK(raster.values == std::vector<float>{257, 514, 771});
  }
}

TEST_CASE("transparent pixels lie on white, or on black if all that is visible is light") {
  const bool is_tiff = GENERATE(false, true);
  const auto seen = [&](const std::string& samples) {
    return greys_of(is_tiff ? tiff_file(3, 1, samples, {PHOTOMETRIC_MINISBLACK, 2})
                            : png_file(3, 1, samples, {PNG_COLOR_TYPE_GA}));
  };
  CHECK(seen("\x09\0\0\x80\x30\xff"s) == std::vector{255, 127, 48});
  CHECK(seen("\x70\0\0\x80\x30\xff"s) == std::vector{255, 127, 48});
  CHECK(seen("\x09\0\xff\x80\xf0\xff"s) == std::vector{0, 128, 240});
  CHECK(seen("\1\0\2\0\3\0"s) == std::vector{255, 255, 255});
  CHECK(seen("\1\0\2\1\3\1"s) == std::vector{255, 2, 3});
}

TEST_CASE("three bands that are marked grey are RGB, and more are refused") {
  const Image picture = noise(7, 5);
  CHECK(error_of(tiff_file(7, 5, samples_of(picture, 3), {PHOTOMETRIC_MINISBLACK, 3}), picture) ==
        0);
  CHECK_THROWS_WITH(image::decode(tiff_file(1, 1, "abcde", {PHOTOMETRIC_MINISBLACK, 5})),
                    ContainsSubstring("4 further bands") && ContainsSubstring("data.channels=all"));
  CHECK_THROWS_WITH(image::decode(pillow_file("decode/frames.tif")), ContainsSubstring("pages"));
}

TEST_CASE("a model of bands refuses another depth or other units") {
  const auto take = [](double mean, double stddev, const std::string& depth,
                       std::vector<float> values) {
    const image::Raster raster{2, 1, 1, std::move(values), depth};
    image::Image out;
    image::standardise(raster, {.channels = {"all"}, .mean = {mean}, .stddev = {stddev}}, out);
  };
  CHECK_NOTHROW(take(30'000, 10'000, "uint16", {10, 20}));
  CHECK_NOTHROW(take(30'000, 10'000, "float32", {20'000, 40'000}));
  CHECK_THROWS_WITH(take(30'000, 10'000, "uint8", {10, 20}), ContainsSubstring("uint8"));
  CHECK_THROWS_WITH(take(30'000, 10'000, "float32", {0.2, 0.5}), ContainsSubstring("units"));
  CHECK_THROWS_WITH(take(120, 40, "uint16", {20'000, 40'000}), ContainsSubstring("uint16"));
}

TEST_CASE("the content of an image is a small object, or else all of it") {
  Image picture{20, 10, std::vector<uint8_t>(600, 40)};
  CHECK(image::content_of(picture).width == 20);
  for (const size_t pixel : {43, 86}) picture.pixels[3 * pixel] = 200;
  picture.pixels.back() = 45;
  const image::Window found = image::content_of(picture);
  CHECK(std::array{found.left, found.top, found.width, found.height} == std::array{3, 2, 4, 3});
  CHECK(image::content_of(noise(20, 10)).width == 20);
}

}  // namespace swav::test
