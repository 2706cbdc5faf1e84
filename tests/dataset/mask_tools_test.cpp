// Masks as annotation tools export them, and one encoding for a whole set.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "dataset/annotations/masks/mask_files.h"
#include "dataset/annotations/masks/masks.h"
#include "dataset/pack.h"
#include "image/drawing.h"
#include "image/geotiff.h"
#include "tests/dataset/folders.h"
#include "tests/image/encoders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::string_literals;

constexpr int mask_side = 24;

// The samples of a mask whose thirds, from the top, have those pixels.
std::string thirds(const std::string& pixels) {
  std::string samples;
  const size_t bytes = pixels.size() / 3;
  for (int pixel = 0; pixel < mask_side * mask_side; ++pixel)
    samples += pixels.substr(3 * pixel / (mask_side * mask_side) * bytes, bytes);
  return samples;
}

struct MaskExport : Scratch {
  // A pixel has one byte or three. `name` is the image's.
  void add(const std::string& name, const std::string& pixels, const std::string& palette = {},
           const std::string& folder = "masks/") const {
    write("images/" + name, png_file(mask_side, mask_side, thirds("abcdefghi"), {}));
    const int plain = pixels.size() == 3 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB;
    write(folder + name, png_file(mask_side, mask_side, thirds(pixels),
                                  {.color_type = palette.empty() ? plain : PNG_COLOR_TYPE_PALETTE,
                                   .palette = palette}));
  }

  dataset::ImageSet open(const fs::path& images = "images") const {
    return dataset::Masks::open(dataset::ImageSet::open(*this / images), std::nullopt, options);
  }

  // The class of each third, with `-` for none. A `|` ends each image's.
  std::string classes(const fs::path& images = "images") const {
    const dataset::ImageSet set = open(images);
    std::string text;
    for (int64_t i = 0; i < set.size(); ++i, text += '|') {
      const std::vector<uint8_t> mask = dataset::Masks::of(set).read(set.entry(i)).classes;
      for (const size_t at : {size_t{0}, mask.size() / 2, mask.size() - 1})
        text += mask[at] == image::no_class ? '-' : static_cast<char>('0' + mask[at]);
    }
    return text;
  }

  // As a model would, it holds the masks from now on to the code of these.
  void train() {
    const dataset::MaskCode code = dataset::Masks::of(open()).code;
    options.code = dataset::MaskCode::parse(code.text(), code.classes, code.palette_text());
  }

  dataset::MaskOptions options;
};

const std::string black = "\0\0\0"s;
const std::string red = "\x80\0\0"s;
const std::string green = "\0\x80\0"s;

}  // namespace

TEST_CASE_METHOD(MaskExport, "each tool's list of classes names its masks' values") {
  SECTION("CVAT") {
    add("a.png", black + red + green, {}, "SegmentationClass/");
    options.table = write(
        "labelmap.txt",
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:128,0,0::\ndog:0,128,0::\n");
  }
  SECTION("labelme") {
    add("a.png", "\0\1\2"s, black + red + green, "SegmentationClass/");
    options.table = write("labels.txt", "__ignore__\n_background_\ncat\ndog\n");
  }
  SECTION("Roboflow") {
    add("a.png", "\0\1\2"s);
    options.table = write("_classes.csv", "Pixel Value, Class\n0, background\n1, cat\n2, dog");
  }
  SECTION("GDAL") {
    add("a.png", "\12\24\36");
    options.table =
        write("colours.clr", "10 0 0 0 255 water\n20 128 0 0 255 cat\n30 0 128 0 255 dog\n");
  }
  SECTION("a spreadsheet, with blue first") {
    add("a.png", black + red + green);
    options.table = write("classes.csv",
                          "Class;B;G;R;Note\r\nsky;0;0;0\r\ncat;0;0;128;seen 2 "
                          "times\r\ndog;0;128;0;rare\r\nTotal;0;128;128\r\n");
  }
  CHECK(classes() == "012|");
  CHECK(dataset::Masks::of(open()).code.classes.back() == "dog");
}

TEST_CASE_METHOD(MaskExport,
                 "CVAT's export in the layout of Cityscapes has the user's own classes") {
  add("a.png", "\0\7\10"s, {}, "gtFine/");
  fs::rename(*this / "gtFine/a.png", *this / "gtFine/a_gtFine_labelIds.png");
  CHECK(classes() == "-01|");
  write("label_colors.txt", "0 0 0 background\n");
  CHECK(classes() == "078|");
}

TEST_CASE_METHOD(MaskExport, "where palettes differ, colours tell the classes") {
  add("a.png", "\0\1\2"s, black + green + red);
  SECTION("among the training masks") {
    add("b.png", "\0\1\1"s, black + red);
    add("c.png", red + green + black);
    CHECK(classes() == "012|022|210|");
  }
  SECTION("between training and test") {
    train();
    add("a.png", "\0\1\2"s, red + black + green);
    CHECK(classes() == "201|");
  }
}

TEST_CASE_METHOD(MaskExport, "test masks are held to the model's code") {
  SECTION("one class as 1 or as 255") {
    add("a.png", "\0\1\1"s);
    train();
    add("a.png", "\0\xff\0"s);
    CHECK(classes() == "010|");
  }
  SECTION("values that the training set lacks") {
    add("a.png", "\0\1\2"s);
    train();
    add("a.png", "\0\x40\x80"s);
    CHECK_THROWS_WITH(classes(), ContainsSubstring("not classes") && ContainsSubstring("a.png"));
  }
}

TEST_CASE_METHOD(MaskExport, "masks that could mean two things are refused") {
  add("a.png", "\0\1\1"s);
  SECTION("1 here and 255 there") {
    add("b.png", "\0\xff\0"s);
    CHECK_THROWS_WITH(classes(), ContainsSubstring("a.png has 1 and b.png has 255"));
  }
  SECTION("three shades as JPEG") {
    fs::remove(*this / "masks/a.png");
    image::Image mask;
    mask.reshape(mask_side, mask_side);
    for (size_t i = 0; i < mask.pixels.size(); ++i)
      mask.pixels[i] =
          std::array<uint8_t, 3>{0, 128, 255}.at((i / 3 % mask_side + i / 3 / mask_side) / 16);
    write("masks/a.jpg", jpeg_file(mask, {.model = JpegKind::grey, .quality = GENERATE(75, 95)}));
    CHECK_THROWS_WITH(classes(), ContainsSubstring("JPEG"));
  }
  SECTION("a folder for each class") {
    fs::remove(*this / "masks/a.png");
    for (const char* folder : {"masks/cat/", "masks/dog/"}) add("a.png", "\0\xff\0"s, {}, folder);
    CHECK_THROWS_WITH(classes(), ContainsSubstring("several masks"));
  }
}

TEST_CASE_METHOD(MaskExport, "masks that number their objects are not taken for classes") {
  const auto add_objects = [&](const std::string& name, int objects) {
    std::string samples;
    for (int pixel = 0; pixel < mask_side * mask_side; ++pixel) {
      const int value = pixel * (objects + 1) / (mask_side * mask_side);
      samples += {static_cast<char>(value % 256), static_cast<char>(value / 256)};
    }
    add(name, "\0\0\0"s);
    write("masks/" + name,
          png_file(mask_side, mask_side, samples, {.color_type = PNG_COLOR_TYPE_GRAY, .bits = 16}));
  };
  for (int objects = 2; objects <= 5; ++objects)
    add_objects(fmt::format("{}.png", objects), objects);
  CHECK_THROWS_WITH(classes(), ContainsSubstring("from 2 to 5") &&
                                   ContainsSubstring("method.mask_ids=instances"));
  SECTION("unless they are declared to be classes") {
    options.ids = dataset::MaskOptions::Ids::plain;
    CHECK(classes() == "012|023|024|035|");
  }
  SECTION("or a mask skips a value") {
    add("6.png", "\0\2\4"s);
    CHECK(classes() == "012|023|024|035|024|");
  }
  SECTION("all objects are one class, however many a test mask has") {
    options.ids = dataset::MaskOptions::Ids::instances;
    add("6.png", "\0\1\xff"s);
    CHECK(classes() == "011|011|011|011|01-|");
    train();
    add_objects("6.png", 510);  // with 255 in the middle
    CHECK(classes() == "011|011|011|011|011|");
  }
  SECTION("a class table names that class") {
    options.ids = dataset::MaskOptions::Ids::instances;
    options.table = write("classes.txt", "background\nnucleus\n");
    CHECK(dataset::Masks::of(open()).code.classes.back() == "nucleus");
    CHECK(classes() == "011|011|011|011|");
    write("classes.txt", "background\nnucleus\ndebris\n");
    CHECK_THROWS_WITH(classes(), ContainsSubstring("one class of objects"));
  }
}

TEST_CASE_METHOD(MaskExport,
                 "specks of a stray shade are no class, but a rare, thin class is one") {
  const auto classes_with = [&](const std::string& common, char value, int pixels) {
    for (int i = 0; i < 60; ++i) add(fmt::format("{}.png", i), common);
    write("masks/0.png",
          png_file(mask_side, mask_side, thirds(common).replace(0, pixels, pixels, value),
                   {.color_type = PNG_COLOR_TYPE_GRAY}));
    return dataset::Masks::of(open()).code.classes.size();
  };
  const std::string shades = "\0\x80\xff"s;
  CHECK(classes_with(shades, 7, 10) == 3);
  CHECK_THAT(notes_of(open()), ContainsSubstring("7 (10 pixels, as in 0.png)"));
  CHECK(classes_with(shades, 64, 1) == 3);
  CHECK(classes_with(shades, 64, 10) == 4);
  CHECK(classes_with("\0\1\2"s, 3, 1) == 4);
  CHECK(classes_with("\0\0\xff"s, 7, 10) == 2);
  CHECK(classes().starts_with("001|001|"));
  CHECK(classes_with("\0\0\xff"s, 1, 10) == 2);
  CHECK(classes().starts_with("10-|00-|"));
  options.ids = dataset::MaskOptions::Ids::plain;
  CHECK(classes_with(shades, 7, 10) == 4);
}

TEST_CASE_METHOD(MaskExport, "a mask may lie beside its image with another extension") {
  const auto [picture, mask] = GENERATE(std::pair("a.png", "a.tif"), std::pair("a.tif", "a.png"));
  const std::map<std::string, std::string> files = {
      {"a.png",
       png_file(mask_side, mask_side, thirds("\0\1\2"s), {.color_type = PNG_COLOR_TYPE_GRAY})},
      {"a.tif", tiff_file(mask_side, mask_side, thirds("\2\1\0"s),
                          {.photometric = PHOTOMETRIC_MINISBLACK, .channels = 1})}};
  for (const auto& [name, bytes] : files) write("both/" + name, bytes);
  const auto images = dataset::ImageSet::open(write("list.txt", fmt::format("both/{}\n", picture)));
  const dataset::MaskFiles found = dataset::MaskFiles::find(images, *this / "both");
  CHECK(found.files.file(found.of_image.at(0)).filename() == mask);
}

TEST_CASE_METHOD(MaskExport, "the masks of another split are not reported as left out") {
  for (const char* name : {"a.png", "b.png", "c.png"}) add(name, "\0\1\2"s);
  write("train.txt", "images/a.png\nimages/b.png\n");
  CHECK(notes_of(open("train.txt")).empty());
  fs::rename(*this / "masks/b.png", *this / "masks/misspelt.png");
  CHECK_THAT(notes_of(open("train.txt")), ContainsSubstring("misspelt.png"));
}

TEST_CASE_METHOD(MaskExport, "GDAL's no-data value is ignored") {
  add("a.png", "\0\0\0"s);
  fs::remove(*this / "masks/a.png");
  write("masks/a.tif",
        tiff_file(mask_side, mask_side, thirds("\1\2\143"),
                  {.photometric = PHOTOMETRIC_MINISBLACK, .channels = 1, .no_data = "99"}));
  const std::string found = classes();
  CHECK((found[0] != '-' && found[1] != '-' && found[0] != found[1] && found[2] == '-'));
}

TEST_CASE_METHOD(MaskExport, "shards keep each image's own mask") {
  add("cam1/a.png", "\0\1\2"s);
  add("cam2/a.png", "\2\2\0"s);
  const auto images = dataset::ImageSet::open(*this / "images");
  dataset::pack(images, *this / "packed/shards", 100, {},
                {.masks = dataset::MaskFiles::find(images, std::nullopt)});
  CHECK(classes() == "012|220|");
  fs::remove_all(*this / "masks");
  CHECK(classes("packed/shards") == "012|220|");
}

TEST_CASE_METHOD(MaskExport, "a GeoTIFF mask has its classes and its place") {
  const auto bytes_of = [](const auto& numbers) {
    return std::string(reinterpret_cast<const char*>(numbers.data()), sizeof(numbers));
  };
  const image::Georeferencing place = {
      {33550, bytes_of(std::array<double, 3>{10, 10, 0})},
      {33922, bytes_of(std::array<double, 6>{0, 0, 0, 5e5, 4e6, 0})},
      {34735, bytes_of(std::array<uint16_t, 8>{1, 1, 0, 1, 3072, 0, 1, 32633})}};
  add("a.png", "\0\0\0"s);
  fs::remove(*this / "masks/a.png");
  const std::string samples = thirds("\0\1\2"s);
  write("masks/a.tif",
        image::encode_geotiff_mask(std::vector<uint8_t>(samples.begin(), samples.end()), mask_side,
                                   mask_side, place));
  CHECK(classes() == "012|");
  dataset::ImageSet::open(*this / "masks").open_file(0, [&](const image::FilePart& part) {
    CHECK(image::read_georeferencing(part) == place);
  });
}

}  // namespace swav::test
