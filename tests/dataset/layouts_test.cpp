// The root folders of data sets, which hold masks and splits as well as images.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/format.h>

#include "dataset/annotations/masks/masks.h"
#include "dataset/splits.h"
#include "image/drawing.h"
#include "tests/dataset/folders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using dataset::ImageSet;

// `{}` in a name stands for the numbers of three files.
struct Layout : Scratch {
  static constexpr int side = 32;

  void write_each(std::string_view name, const std::function<Image(int)>& picture) const {
    for (int i = 0; i < 3; ++i) {
      const fs::path file = fmt::format(fmt::runtime(name), i);
      write(file, image::encode(picture(i), file.extension().native()));
    }
  }

  void photos(std::string_view name) const {
    write_each(name, [](int i) { return noise(side, side, i); });
  }

  // Black, with a white stripe whose width is the file's number.
  void stripes(std::string_view name) const {
    write_each(name, [](int width) {
      Image picture = noise(side, side);
      for (size_t at = 0; at < picture.pixels.size(); ++at)
        picture.pixels[at] = static_cast<int>(at / 3 % side) < width ? 255 : 0;
      return picture;
    });
  }

  ImageSet open(const fs::path& below = "") const { return ImageSet::open(*this / below); }
};

}  // namespace

TEST_CASE_METHOD(Layout, "masks that lie among their images are not taken for images") {
  const auto [images, masks] = GENERATE(table<std::string, std::string>({
      {"images/{}.jpg", "masks/{}.png"},
      {"Imgs/exp_{}.jpg", "Imgs/exp_{}.png"},
      {"kos01/Part{}.jpg", "kos01/Part{}_label.bmp"},
      {"1000{}.png", "1000{}_GT.png"},
      {"test/bad/00{}.png", "ground_truth/bad/00{}_mask.png"},
      {"train/{}.png", "trainannot/{}.png"},
      {"JPEGImages/{}.jpg", "SegmentationClass/{}.png"},
  }));
  CAPTURE(images, masks);
  photos(images);
  const ImageSet alone = open();
  stripes(masks);
  CHECK(names_of(open()) == names_of(alone));
  CHECK_THAT(notes_of(open()), ContainsSubstring("left out 3 masks of other images"));
  CHECK(open("**/*.*").size() == 6);

  const ImageSet masked = dataset::Masks::open(open(), (*this / masks).parent_path(), {});
  CHECK(masked.size() == 3);
  CHECK(dataset::Masks::of(masked).class_pixels.at(1) == 3 * side);
  CHECK_THAT(notes_of(masked), !ContainsSubstring("masks of other images"));
}

TEST_CASE_METHOD(Layout, "a cover picture in two formats does not hide the masks") {
  for (const char* name : {"a/{}", "b/{}", "c/{}"}) {
    photos(name + std::string(".jpg"));
    stripes(name + std::string(".png"));
  }
  for (const fs::path name : {"cover.jpg", "cover.png"})
    write(name, image::encode(noise(side, side), name.extension().native()));
  CHECK(open().size() == 10);
}

TEST_CASE_METHOD(Layout, "images stay, though their names speak of masks") {
  SECTION("photos of masks") {
    photos("face/{}.png");
    photos("mask/{}.png");
  }
  SECTION("drawings of labels and of other things") {
    stripes("bottle/{}.png");
    stripes("label/{}.png");
  }
  SECTION("drawings with names of their own") {
    photos("face/a{}.png");
    stripes("mask/b{}.png");
  }
  SECTION("drawings in a class of any other name") {
    photos("photo/{}.jpg");
    stripes("sketch/{}.png");
  }
  SECTION("one photo in two formats") {
    photos("{}.jpg");
    photos("{}.png");
  }
  CHECK(open().size() == 6);
  CHECK(open().notes().empty());
}

TEST_CASE_METHOD(Layout, "a folder of several splits is refused, and its training split is named") {
  const auto [train, others, wanted] = GENERATE(table<std::string, std::string, std::string>({
      {"train/images", "valid/images", "train"},
      {"images/train2017", "images/val2017", "images/train2017"},
      {"Train/ok", "test_public/bad", "Train"},
  }));
  photos(train + "/{}.png");
  dataset::require_one_split(open());
  photos(others + "/{}.png");
  CHECK_THROWS_WITH(dataset::require_one_split(open()),
                    ContainsSubstring(fmt::format("give `{}`", (*this / wanted).string())));
  dataset::require_one_split(open(wanted));
  dataset::require_one_split(open(fmt::format("{{{},{}}}", train, others)));
}

TEST_CASE_METHOD(Layout,
                 "splits inside classes are refused, but classes named like splits are not") {
  for (const char* folder : {"pets/cat/train", "pets/cat/test", "pets/dog/train", "things/train",
                             "things/test_tube", "things/cup"})
    photos(fmt::format("{}/{{}}.png", folder));
  CHECK_THROWS_WITH(dataset::require_one_split(open("pets")), ContainsSubstring("pets/*/train`"));
  CHECK(ImageSet::open_labelled(*this / "pets/*/train").classes() ==
        std::vector<std::string>{"cat", "dog"});
  CHECK_NOTHROW(dataset::require_one_split(open("things")));
}

}  // namespace swav::test
