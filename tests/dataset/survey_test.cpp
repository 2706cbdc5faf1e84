#include "dataset/survey.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/dataset/folders.h"

namespace swav::test {

TEST_CASE("a survey counts formats by content, full sizes and broken files") {
  const Scratch scratch;
  const std::string photo = encode(noise(90, 200), ".jpg");
  write_images(scratch, ".", 5);
  scratch.write("photo.png", photo);
  scratch.write("cut.jpg", photo.substr(0, photo.size() - 100));
  scratch.write("tiny.jpg", encode(noise(1, 2), ".png"));

  const dataset::Survey found = survey(dataset::ImageSet::open(scratch.path()), GENERATE(1, 3));
  CHECK(found.readable == 7);
  CHECK(found.formats == std::map<std::string, int64_t>{{"JPEG", 1}, {"PNG", 6}});
  CHECK(found.widths.quantile(0) == 1);
  CHECK(found.short_sides.quantile(0.5) == 20);
  CHECK(found.heights.quantile(1) == 200);
  REQUIRE(found.broken.size() == 1);
  CHECK(found.broken[0].image == 5);
}

}  // namespace swav::test
