#include "dataset/survey.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/dataset/folders.h"
#include "tests/image/encoders.h"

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
  CHECK(found.notes().empty());
}

TEST_CASE("a survey says what the pictures lose, with a count and the first name") {
  const Scratch scratch;
  for (const char* name : {"a.tif", "b.tif"}) {
    scratch.write(name, tiff_file(9, 9, samples_of(noise(15, 9), 3), {PHOTOMETRIC_MINISBLACK, 5}));
  }
  scratch.write("c.gif", pillow_file("decode/frames.gif"));
  scratch.write("d.png", pillow_file("decode/alpha-rgb.png"));
  scratch.write("e.png", pillow_file("ink/rgb.png"));
  scratch.write("f.png", encode(Image{9, 9, std::vector<uint8_t>(243, 7)}, ".png"));
  scratch.write("opaque.png", png_file(2, 1, "a\xffz\xff", {PNG_COLOR_TYPE_GA}));

  std::vector<std::string> notes =
      survey(dataset::ImageSet::open(scratch.path()).read_as(dataset::lenient_reading()),
             GENERATE(1, 3))
          .notes();
  for (std::string& note : notes) note.resize(note.find(';'));
  CHECK(notes == std::vector<std::string>{
                     "up to 4 bands beyond RGB in 2 of 7 images looked at (such as a.tif)",
                     "further frames dropped in 1 of 7 images looked at (c.gif)",
                     "transparent pixels in 2 of 7 images looked at (such as d.png)",
                     "only one colour in 1 of 7 images looked at (f.png)"});
}

}  // namespace swav::test
