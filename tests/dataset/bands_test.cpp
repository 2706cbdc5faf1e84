#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "dataset/reader.h"
#include "dataset/survey.h"
#include "tests/dataset/folders.h"
#include "tests/image/encoders.h"

namespace swav::test {
namespace {

std::string bands_file(int width, int height, int bands,
                       const std::function<int(int, int, int)>& value, TiffKind kind = {}) {
  std::vector<uint16_t> samples(int64_t{width} * height * bands);
  for (int i = 0; i < width * height * bands; ++i)
    samples[i] = value(i / bands % width, i / bands / width, i % bands);
  kind.photometric = PHOTOMETRIC_MINISBLACK;
  kind.channels = bands;
  kind.bits = 16;
  return tiff_file(width, height,
                   {reinterpret_cast<const char*>(samples.data()), 2 * samples.size()}, kind);
}

}  // namespace

TEST_CASE("bands are scaled by the set, without what is missing, and an odd image is broken") {
  const Scratch scratch;
  for (const int level : {1000, 3000})
    scratch.write(
        fmt::format("{}.tif", level),
        bands_file(4, 4, 5, [&](int x, int, int band) { return x == 0 ? 9 : level + band; },
                   {.no_data = "9"}));
  scratch.write("odd.tif", bands_file(4, 4, 6, [](int, int, int) { return 1; }));
  const auto files = dataset::ImageSet::open(scratch.path());
  const image::Reading reading = dataset::measure_bands(files, {.channels = {"", {4, 1}}});
  CHECK(reading.mean == std::vector<double>{2004, 2001});
  CHECK(reading.stddev == std::vector<double>{1000, 1000});
  dataset::ImageReader reader(files.read_as(reading));
  CHECK(reader(0).image.levels.at(0) == 0);
  CHECK(std::abs(reader(0).image.levels.at(2) + 1) < 1e-6);
  CHECK(std::abs(reader(1).image.levels.at(2) - 1) < 1e-6);
  CHECK_THROWS_WITH(reader(2), Catch::Matchers::ContainsSubstring("6 bands"));
}

TEST_CASE("a scene's tiles have its values and their places, and the empty ones are counted") {
  const Scratch scratch;
  const auto value = [](int x, int y, int band) {
    return x < 24 && y < 24 ? 0 : 100 * y + x + 10'000 * band;
  };
  scratch.write("scene.tif",
                bands_file(72, 48, 5, value,
                           {.planar = GENERATE(false, true), .tiled = GENERATE(false, true)}));
  const auto files = dataset::ImageSet::open(scratch.path());
  const dataset::ImageSet tiles =
      files.read_as(dataset::measure_bands(files, {.channels = {"all"}, .tile = 24}));
  REQUIRE(tiles.size() == 5);
  CHECK_THAT(notes_of(tiles), Catch::Matchers::ContainsSubstring("1 of 6 tiles as empty"));
  CHECK(tiles.name(4) == "scene.tif#x48_y24");
  CHECK(dataset::ImageReader(tiles).raster(4).values.at((24 * 9 + 20) * 5 + 3) == value(68, 33, 3));
}

}  // namespace swav::test
