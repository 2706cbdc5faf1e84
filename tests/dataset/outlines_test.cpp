// Masks from the polygons and run lengths that annotation tools export.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/ranges.h>

#include "dataset/annotations/boxes/boxes.h"
#include "dataset/annotations/masks/masks.h"
#include "dataset/pack.h"
#include "tests/dataset/folders.h"
#include "tests/image/encoders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// Its images are 8 x 4.
struct OutlineExport : Scratch {
  OutlineExport() { image("images/a.png"); }

  void image(const fs::path& name) { write(name, png_file(8, 4, std::string(96, ++shade), {})); }

  dataset::ImageSet open(const fs::path& source = {},
                         const dataset::MaskOptions& options = {}) const {
    return dataset::Masks::open(dataset::ImageSet::open(*this / "images"),
                                source.empty() ? std::nullopt : std::optional(*this / source),
                                options);
  }

  // Each object is a category and its further members.
  void coco(const std::vector<std::pair<int, std::string>>& objects,
            std::string_view size = R"("width": 8, "height": 4)") {
    std::vector<std::string> items;
    items.reserve(objects.size());
    for (const auto& [category, members] : objects)
      items.push_back(
          fmt::format(R"({{"image_id": 1, "category_id": {}, {}}})", category, members));
    write(
        "images/_annotations.coco.json",
        fmt::format(
            R"({{"images": [{{"id": 1, "file_name": "a.png", {}}}, {{"id": 2, "file_name": "b.png"}}],
"categories": [{{"id": 1, "name": "crack"}}, {{"id": 2, "name": "part"}}, {{"id": 3, "name": "Void"}}], "annotations": [{}]}})",
            size, fmt::join(items, ",")));
  }

  void cvat(std::string_view shape) {
    write("annotations.xml",
          fmt::format(
              R"(<annotations><image name="a.png" width="8" height="4">{}</image></annotations>)",
              shape));
  }

  void labelme(std::string_view type, std::string_view points, std::string_view mask = "") {
    write(
        "images/a.json",
        fmt::format(
            R"({{"shapes": [{{"label": "crack", "shape_type": "{}", "points": {}, "mask": "{}"}}], "imageWidth": 8, "imageHeight": 4}})",
            type, points, mask));
  }

  char shade = 'a';
};

// Its rows, with `.` for the background and `x` where it is ignored.
std::string first_mask(const dataset::ImageSet& images) {
  const dataset::Mask mask = dataset::Masks::of(images).read(images.entry(0));
  std::string text;
  for (int64_t pixel = 0; const uint8_t label : mask.classes) {
    if (pixel++ % mask.width == 0 && !text.empty()) text += ' ';
    text += label == 255 ? 'x' : std::string_view(".123").at(label);
  }
  return text;
}

constexpr const char* the_block = "........ ..111... ..111... ........";
constexpr const char* block_polygon = R"("segmentation": [[2, 1, 5, 1, 5, 3, 2, 3]])";

}  // namespace

TEST_CASE_METHOD(OutlineExport, "each tool's outline gives the mask that the tool draws") {
  SECTION("COCO") {
    coco(
        {{1,
          GENERATE(
              block_polygon, R"("segmentation": [2, 1, 5, 1, 5, 3, 2, 3])",
              R"("segmentation": [["2", "1.0", 5, 1, 5, 3, 2, 3]])",
              R"("segmentation": [[2, 1, 4, 1, 4, 3, 2, 3], [0, 0], [3, 1, 5, 1, 5, 3, 3, 3]])",
              R"("bbox": [2, 1, 3, 2], "segmentation": {"counts": [9, 2, 2, 2, 2, 2, 13], "size": [4, 8]})",
              R"("bbox": [2, 1, 3, 2], "iscrowd": 1, "segmentation": {"size": [4, 8], "counts": "922000;"})")}});
  }
  SECTION("COCO, of an image that was halved since") {
    coco({{1, R"("segmentation": [[4, 2, 10, 2, 10, 6, 4, 6]])"}}, R"("width": 16, "height": 8)");
  }
  SECTION("CVAT") {
    cvat(GENERATE(R"(<polygon label="crack" points="2,1;5,1;5,3;2,3"/>)",
                  R"(<box label="crack" xtl="2" ytl="1" xbr="5" ybr="3"/>)",
                  R"(<box label="crack" xtl="2.5" ytl="0.5" xbr="4.5" ybr="3.5" rotation="90"/>)",
                  R"(<ellipse label="crack" cx="3.5" cy="2" rx="1.5" ry="1"/>)",
                  R"(<ellipse label="crack" cx="3.5" cy="2" rx="1" ry="1.5" rotation="270"/>)",
                  R"(<mask label="crack" rle="1, 3, 1, 3" left="1" top="1" width="4" height="2"/>)",
                  R"(<mask label="crack" rle="0, 6" left="2" top="1" width="3" height="2"/>)"));
  }
  SECTION("labelme's polygon") { labelme("polygon", "[[2, 1], [4, 1], [4, 2], [2, 2]]"); }
  SECTION("labelme's rectangle") { labelme("rectangle", "[[4.6, 2.5], [2.2, 1.1]]"); }
  SECTION("labelme's mask, from Pillow, with a blank first column") {
    labelme("mask", "[[1.3, 0.6], [4.3, 1.6]]",
            "iVBORw0KGgoAAAANSUhEUgAAAAQAAAACCAAAAABawyK/"
            "AAAAEklEQVR4nGNkYGRgYGJgYGAAAAAmAAVXCXPzAAAAAElFTkSuQmCC");
  }
  SECTION("YOLO") {
    write("classes.txt", "crack\n");
    write("labels/a.txt", "0 0.249999 0.25 0.5 0.25 0.5 0.5 0.249999 0.5\n");
  }
  const dataset::ImageSet images = open();
  CHECK(first_mask(images) == the_block);
  const dataset::Masks& masks = dataset::Masks::of(images);
  CHECK(masks.code.classes.at(1) == "crack");
  CHECK(masks.class_pixels.at(0) == 26);
  CHECK(masks.class_pixels.at(1) == 6);
  CHECK(first_mask(open(masks.source)) == the_block);

  const auto files = dataset::ImageSet::open(*this / "images");
  dataset::pack(files, *this / "shards", 1 << 20, {},
                {.boxes = dataset::Boxes::open(files, std::nullopt, {.keeps_outlines = true})});
  const dataset::ImageSet packed =
      dataset::Masks::open(dataset::ImageSet::open(*this / "shards"), std::nullopt, {});
  CHECK(first_mask(packed) == the_block);
  CHECK(packed.targets()->fingerprint() == masks.fingerprint());
}

TEST_CASE_METHOD(OutlineExport, "CVAT's shapes are rotated clockwise") {
  cvat(R"(<box label="crack" xtl="1" ytl="1.7" xbr="7" ybr="2.3" rotation="45"/>)");
  CHECK(first_mask(open()) == "..1..... ...1.... ....1... .....1..");
}

TEST_CASE_METHOD(OutlineExport, "a small outline lies on a large one, and a void one is ignored") {
  coco({{1, block_polygon},
        {2, R"("segmentation": [[1, -5, 6, -5, 6, 9, 1, 9]])"},
        {3, R"("segmentation": [[7, 0, 8, 0, 8, 2, 7, 2]])"}});
  CHECK(first_mask(open()) == ".22222.x .21112.x .21112.. .22222..");
  CHECK(dataset::Masks::of(open()).code.classes ==
        std::vector<std::string>{"background", "crack", "part"});
  CHECK(first_mask(open({}, {.table = write("classes.txt", "part\ncrack\n")})) ==
        ".11111.x .12221.x .12221.. .11111..");
}

TEST_CASE_METHOD(OutlineExport, "outlines take the numbers that a model has for their classes") {
  coco({{1, block_polygon}});
  const auto with = [&](const std::vector<std::string>& classes) {
    return first_mask(open({}, {.code = dataset::MaskCode{classes}}));
  };
  CHECK(with({"background", "dent", "Crack"}) == "........ ..222... ..222... ........");
  CHECK(with({"0", "255"}) == the_block);
  CHECK_THROWS_WITH(with({"background", "dent"}), ContainsSubstring("the class `crack`"));
  CHECK_THROWS_WITH(with({"background", "0"}), ContainsSubstring("the class `crack`"));
  CHECK_THROWS_WITH(with({"crack", "dent"}), ContainsSubstring("the class `crack`"));
}

TEST_CASE_METHOD(OutlineExport, "an object with no outline is never taken for background") {
  image("images/b.png");
  const std::string faulty =
      GENERATE(R"("bbox": [2, 1, 3, 2], "segmentation": [])",
               R"("bbox": [2, 1, 3, 2], "segmentation": [[2, null, 5, 1, 5, 3, 2, 3]])",
               R"("bbox": [2, 1, 3, 2], "segmentation": [[2, 5, 1, 5, 3, 2, 3]])",
               R"("bbox": [2, 1, 3, 2], "segmentation": {"counts": [9, 2], "size": [4, 8]})",
               R"("bbox": [2, 1, 3, 2], "segmentation": {"counts": "9 2", "size": [4, 8]})",
               R"("bbox": [2, 1, 3, 2], "segmentation": {"counts": "922000;", "size": [8, 4]})");
  coco({{1, faulty}});
  CHECK_THROWS_WITH(open(), ContainsSubstring("has only boxes"));
  const std::string second = fmt::format(R"("image_id": 2, {})", block_polygon);
  coco({{1, faulty}, {1, second}});
  const dataset::ImageSet images = open();
  REQUIRE(images.size() == 1);
  CHECK(images.name(0) == "b.png");
  CHECK_THAT(images.notes().back(), ContainsSubstring("left out 1 image: a.png (an object has"));
}

TEST_CASE_METHOD(OutlineExport, "a damaged mask of labelme's is not drawn") {
  labelme("mask", "[[1, 1], [4, 2]]", GENERATE("", "not base64", "iVBORw0KGgoAAAANSUhEUgAA"));
  CHECK_THROWS_WITH(open(), ContainsSubstring("has only boxes"));
}

TEST_CASE_METHOD(OutlineExport, "an outline with no pixel is reported, and mask files come first") {
  coco({{1, block_polygon}, {1, R"("segmentation": [[6.6, 0, 7.4, 0, 7, 3]])"}});
  CHECK(first_mask(open()) == the_block);
  CHECK_THAT(open().notes().back(), ContainsSubstring("left out 1 outline with no pixel"));
  write("masks/a.png", png_file(8, 4, std::string(96, 1), {}));
  CHECK(first_mask(open()) == "11111111 11111111 11111111 11111111");
  fs::rename(*this / "masks/a.png", *this / "masks/other.png");
  CHECK_THROWS_WITH(open(), ContainsSubstring("no mask in"));
}

}  // namespace swav::test
