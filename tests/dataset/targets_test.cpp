// Masks, boxes, numbers, tags and word vectors, as people save them.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/ranges.h>

#include "dataset/annotations/boxes/boxes.h"
#include "dataset/annotations/masks/masks.h"
#include "dataset/reader.h"
#include "dataset/tables/values.h"
#include "dataset/tables/words.h"
#include "image/crops/renderer.h"
#include "tests/dataset/folders.h"
#include "tests/image/encoders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using dataset::ImageSet;
using namespace std::string_literals;

std::string grey_png(int width, int height, const std::string& samples, int bits = 8) {
  return png_file(width, height, samples, {.color_type = PNG_COLOR_TYPE_GRAY, .bits = bits});
}

ImageSet with_masks(const Scratch& scratch, const dataset::MaskOptions& options = {}) {
  return dataset::Masks::open(ImageSet::open(scratch / "images"), std::nullopt, options);
}

std::string first_boxes(const ImageSet& set) {
  const dataset::Boxes& boxes = dataset::Boxes::of(set);
  std::string text;
  for (const dataset::Box& box : boxes.in_image(set.entry(0), dataset::ImageReader(set)(0)))
    text +=
        fmt::format("{} {:.4g};", boxes.categories[box.label].name, fmt::join(box.corners(), " "));
  return text;
}

std::string values_in(const ImageSet& set) {
  return fmt::format("{}: {}", fmt::join(dataset::Values::of(set).names, " "),
                     fmt::join(dataset::Values::of(set).numbers, " "));
}

}  // namespace

TEST_CASE("masks give the same classes however they were saved") {
  const Scratch scratch;
  scratch.write("images/a.png", grey_png(2, 2, "abcd"));
  dataset::MaskOptions options;
  const auto save = [&](const std::string& name, const std::string& bytes) {
    scratch.write("masks/" + name, bytes);
  };
  SECTION("grey") { save("a.png", grey_png(2, 2, "\0\1\1\0"s)); }
  SECTION("black and white, with a suffix") { save("A_mask.png", grey_png(2, 2, "\0\xff\xff\0"s)); }
  SECTION("black and white, blurred, with names") {
    save("a.png", grey_png(2, 2, "\0\xfc\xff\3"s));
    options.table = scratch.write("classes.txt", "# my classes\nGrade 1\nGrade 2\n");
  }
  SECTION("a palette in another order than its table") {
    save("a.png", png_file(2, 2, "\1\0\0\1"s, {PNG_COLOR_TYPE_PALETTE, 2, false, "xyzabc"}));
    options.table = scratch.write("table.txt", "road 1 #616263\nroad 2 #78797a\n");
  }
  SECTION("values with a table") {
    save("a.png", grey_png(2, 2, "\7\5\5\7"));
    options.table = scratch.write("table.csv", "id,name\n7.0,road\n5.0,tree\n");
  }
  SECTION("16 bits") { save("a.png", grey_png(2, 2, "\0\0\1\1\1\1\0\0"s, 16)); }
  SECTION("a palette") {
    save("a.png", png_file(2, 2, "\0\1\1\0"s, {PNG_COLOR_TYPE_PALETTE, 2, false, "zzzabc"}));
  }
  SECTION("colours with a table") {
    save("a_L.png", png_file(2, 2, "\x80\0\0\0\x40\0\0\x40\0\x80\0\0"s, {}));
    options.table = scratch.write("table.csv", "name;r;g;b\r\nroad;128;0;0\r\n\r\ntree;0;64;0\r\n");
  }
  SECTION("Cityscapes' ids") { save("a_gtFine_labelIds.png", grey_png(2, 2, "\7\10\10\7")); }
  CHECK(dataset::Masks::of(with_masks(scratch, options)).read(0).classes ==
        std::vector<uint8_t>{0, 1, 1, 0});
}

TEST_CASE("white is void beside numbers, and a class beside shades") {
  const auto classes_of = [](const std::vector<dataset::MaskValue>& values) {
    dataset::ValueCounts counts;
    for (const dataset::MaskValue value : values) counts[value] = {100, 5};
    return fmt::to_string(fmt::join(dataset::MaskCode::infer(counts, 5, 255).classes, " "));
  };
  CHECK(classes_of({-1, 0, 2, 255}) == "0 1 2");
  CHECK(classes_of({0, 128, 255}) == "0 128 255");
  CHECK(classes_of({0, 1, 254, 255}) == "0 255");
}

TEST_CASE("unpaired masks, unequal sizes and unknown values are listed") {
  const Scratch scratch;
  for (const std::string name : {"a", "b", "lone"})
    scratch.write("images/" + name + ".png", grey_png(2, 2, "abcd"));
  scratch.write("masks/a.png", grey_png(2, 2, "\0\1\1\x63"s));
  scratch.write("masks/b.png", grey_png(1, 2, "\0\1"s));
  scratch.write("masks/stray.png", grey_png(1, 2, "\0\1"s));
  const ImageSet set = with_masks(scratch, {.table = scratch.write("classes.txt", "sky\nroad\n")});
  CHECK(set.size() == 1);
  CHECK_THAT(notes_of(set), ContainsSubstring("lone.png") && ContainsSubstring("stray.png") &&
                                ContainsSubstring("mask's 1 x 2") &&
                                ContainsSubstring("99 (1 pixel"));
}

TEST_CASE("masks and boxes follow a crop's geometry") {
  const Scratch scratch;
  std::string pixels(size_t{40} * 30, '\0');
  for (size_t y = 6; y < 18; ++y) pixels.replace(40 * y + 12, 20, 20, '\xff');
  scratch.write("images/a.png", grey_png(40, 30, pixels));
  scratch.write("masks/a.png", grey_png(40, 30, pixels));
  scratch.write("boxes/a.txt", "0 0.55 0.4 0.5 0.4\n");
  const ImageSet masked = with_masks(scratch);
  const ImageSet boxed = dataset::Boxes::open(masked, scratch / "boxes", {});
  const image::Decoded source = dataset::ImageReader(masked)(0);
  const image::CropGroup group{
      .size = 64, .scale = {0.6, 1}, .distortion = {.vertical_flip = 0.5, .turn = 0.75}};
  const uint64_t seed = GENERATE(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11);
  const image::Geometry geometry =
      image::draw_crop(group, 40, 30, Random(seed, Purpose::clustering, {})).geometry;
  std::vector<uint8_t> crop(size_t{3} * 64 * 64);
  std::vector<uint8_t> mask(crop.size() / 3);
  image::Renderer().render(source.image, {geometry}, crop.data());
  masked.targets()->write(0, source, geometry, mask.data());
  const dataset::Box box = dataset::Boxes::of(boxed).in_crop(0, source, geometry).at(0);
  int disagreements = 0;
  for (size_t i = 0; i < mask.size(); ++i) {
    if (crop[3 * i] > 32 && crop[3 * i] < 224) continue;
    const auto [row, column] = std::div(static_cast<int>(i), 64);
    const bool is_inside =
        box.intersection({(column + 0.5) / 64, (row + 0.5) / 64, 1e-6, 1e-6}) > 0;
    disagreements += (crop[3 * i] > 128) != (mask[i] == 1) || is_inside != (mask[i] == 1);
  }
  CHECK(disagreements == 0);
}

TEST_CASE("COCO, VOC and YOLO files give the same boxes") {
  const Scratch scratch;
  scratch.write("images/a.png", grey_png(40, 20, std::string(800, 'x')));
  SECTION("COCO") {
    scratch.write(
        "annotations/all.json",
        R"({"annotations": [{"image_id": "7", "category_id": 3, "bbox": [10, 5, 20, 10], "segmentation": [[1, 2]]}], "images": [{"id": 7, "file_name": "C:\\x\\a.png"}], "categories": [{"id": 3, "name": "cat"}]})");
  }
  SECTION("VOC") {
    scratch.write("Annotations/a.xml",
                  "<annotation><filename>old.jpg</filename><object><name>cat</"
                  "name><part><name>ear</name></part><bndbox><xmin>11</xmin><ymin>6.0</"
                  "ymin><xmax>30</xmax><ymax>15</ymax></bndbox></object></annotation>");
  }
  SECTION("YOLO") {
    scratch.write("labels/a.txt",
                  GENERATE("0 0.5 0.5 0.5 0.5\r\n\r\n", "0 0.25 0.25 0.75 0.25 0.5 0.75",
                           "0 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.6 1"));
    scratch.write("images/metadata.json", "{}");
    scratch.write("data.yaml", "names: {0: cat}");
  }
  CHECK(first_boxes(dataset::Boxes::open(ImageSet::open(scratch / "images"), std::nullopt, {})) ==
        "cat 10 5 30 15;");
}

TEST_CASE("boxes are of the upright image, unless the stated size fits only the stored one") {
  const Scratch scratch;
  scratch.write("images/a.png", png_file(40, 20, std::string(2400, 'x'), {.exif = exif_with(6)}));
  const auto boxes_for = [&](int width, int height) {
    const fs::path file = scratch.write(
        "a.json",
        fmt::format(
            R"({{"images": [{{"id": 1, "file_name": "a.png", "width": {}, "height": {}}}], "categories": [{{"id": 1, "name": "cat"}}], "annotations": [{{"image_id": 1, "category_id": 1, "bbox": [0, 0, 10, 5]}}]}})",
            width, height));
    return first_boxes(dataset::Boxes::open(ImageSet::open(scratch / "images"), file, {}));
  };
  CHECK(boxes_for(20, 40) == "cat 0 0 10 5;");
  CHECK(boxes_for(40, 20) == "cat 15 0 20 10;");
}

TEST_CASE("clipped and empty boxes are counted, and bad files are refused by name") {
  const Scratch scratch;
  scratch.write("images/a.png", grey_png(2, 2, "abcd"));
  const auto open = [&](const fs::path& source) {
    return dataset::Boxes::open(ImageSet::open(scratch / "images"), source, {});
  };
  const auto with_lines = [&](std::string_view lines) {
    return open(scratch.write("labels/a.txt", lines).parent_path());
  };
  CHECK_THAT(notes_of(with_lines("0 0.9 0.5 0.4 0.4\n0 0.5 0.5 0 0.2\n")),
             ContainsSubstring("clipped 1 box") && ContainsSubstring("1 box as empty"));
  CHECK_THROWS_WITH(with_lines("0 0.5 0.5 1 1\n0 90 50 40 40\n"),
                    ContainsSubstring("a.txt:2") && ContainsSubstring("pixels"));
  CHECK_THROWS_WITH(open(scratch.write("deep.json", std::string(1000, '['))),
                    ContainsSubstring("limit of 32"));
}

TEST_CASE("a table's numbers read alike in any dialect, or are refused by name") {
  const Scratch scratch;
  for (const char* name : {"a.png", "b.png"}) scratch.write(name, grey_png(2, 2, "abcd"));
  const auto numbers = [&](std::string_view text) {
    return values_in(dataset::open_numbers(scratch.write("t.csv", text), {}));
  };
  for (const char* text : {"path,x,y\na.png,1.5,\nb.png,-2,3\n",
                           "Survey\r\nPath;x;y\r\na.png;1,5;NA\r\n\r\nb.png;-2;3\r\n",
                           "x\tpath\ty\n1.5\ta.png\t\n-2\tb.png\t3\n"})
    CHECK(numbers(text) == "x y: 1.5 nan -2 3");
  CHECK_THROWS_WITH(numbers("path,x\na.png,1,5\nb.png,2,5\n"), ContainsSubstring("decimal comma"));
  CHECK_THROWS_WITH(numbers("path,x\na.png,\"1,500\"\nb.png,2\n"), ContainsSubstring("thousands"));
  CHECK_THROWS_WITH(numbers("path,x\na.png,1\nb.png,tall\n"),
                    ContainsSubstring("t.csv:3") && ContainsSubstring("tall"));
}

TEST_CASE("tags come from columns, from one column, or from VOC's lists") {
  const Scratch scratch;
  for (const char* name : {"a.png", "b.png", "JPEGImages/a.png", "JPEGImages/b.png"})
    scratch.write(name, grey_png(2, 2, "abcd"));
  const auto tags = [&](const fs::path& name, std::string_view text) {
    return values_in(dataset::open_tags(scratch.write(name, text), {}));
  };
  CHECK(tags("t.csv", "path,cat,dog\na.png,1,TRUE\nb.png,0,\n") == "cat dog: 1 1 0 nan");
  CHECK(tags("t.csv", "path,tags\na.png,cat|dog\nb.png,Dog\n") == "cat dog: 1 1 0 1");
  scratch.write("ImageSets/Main/cat_test.txt", "a  1\nb -1\n");
  scratch.write("ImageSets/Main/dog_test.txt", "a  1\nb  0\n");
  CHECK(tags("ImageSets/Main/test.txt", "a\nb\n") == "cat dog: 1 1 0 nan");
}

TEST_CASE("a class takes the mean vector of its words, and one without any is named") {
  const Scratch scratch;
  const fs::path file = scratch.write("glove.txt", "oak 1 2\ntree 9 9\nsweet 2 0\npepper 4 2\n");
  CHECK(dataset::read_word_vectors(file, {"oak_tree", "Sweet pepper"}) ==
        std::vector<std::vector<float>>{{1, 2}, {3, 1}});
  CHECK_THROWS_WITH(dataset::read_word_vectors(file, {"oak", "zebra"}), ContainsSubstring("zebra"));
}

}  // namespace swav::test
