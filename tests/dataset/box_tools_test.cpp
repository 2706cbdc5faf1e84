// Boxes in the files and folders that annotation tools export.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/ranges.h>

#include "dataset/annotations/boxes/boxes.h"
#include "dataset/pack.h"
#include "dataset/reader.h"
#include "tests/dataset/folders.h"
#include "tests/image/encoders.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// Its images are 40 x 20.
struct BoxExport : Scratch {
  void image(const fs::path& name) {
    write(name, png_file(40, 20, std::string(2400, ++shade), {}));
  }

  dataset::ImageSet open(const fs::path& images, const fs::path& source = {}) const {
    return dataset::Boxes::open(dataset::ImageSet::open(*this / images),
                                source.empty() ? std::nullopt : std::optional(*this / source), {});
  }

  // A `|` ends each image's.
  std::string boxes(const fs::path& images, const fs::path& source = {}) const {
    const dataset::ImageSet set = open(images, source);
    const dataset::Boxes& all = dataset::Boxes::of(set);
    std::string text;
    for (int64_t i = 0; i < set.size(); ++i, text += '|') {
      for (const dataset::Box& box : all.in_image(set.entry(i), dataset::ImageReader(set)(i)))
        text +=
            fmt::format("{} {:.4g}", all.categories[box.label].name, fmt::join(box.corners(), " "));
    }
    return text;
  }

  char shade = 'a';
};

std::string coco_with(std::string_view annotation,
                      std::string_view image = R"("file_name": "a.png")") {
  return fmt::format(
      R"({{"images": [{{"id": 0, {}}}], "categories": [{{"id": 0, "name": "pets"}}, {{"id": 1, "name": "cat"}}], "annotations": [{{"image_id": 0, "category_id": 1, {}}}]}})",
      image, annotation);
}

std::string cvat_with(std::string_view shape) {
  return fmt::format(
      R"(<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version><meta/><image id="0" name="a.png" width="40" height="20"><tag label="day"/>{}</image></annotations>)",
      shape);
}

std::string labelme_with(std::string_view type, std::string_view points) {
  return fmt::format(
      R"({{"version": "5.5.0", "flags": {{}}, "shapes": [{{"label": "cat", "points": {}, "group_id": null, "shape_type": "{}", "flags": {{}}}}], "imagePath": "a.png", "imageData": null, "imageHeight": 20, "imageWidth": 40}})",
      points, type);
}

constexpr const char* the_cat = "cat 10 5 30 15|";

}  // namespace

TEST_CASE_METHOD(BoxExport, "CVAT's exports give the bounds of each shape") {
  image("images/a.png");
  SECTION("its own XML") {
    write("annotations.xml",
          cvat_with(GENERATE(
              R"(<box label="cat" occluded="0" xtl="10.00" ytl="5.00" xbr="30.00" ybr="15.00"/>)",
              R"(<box label="cat" xtl="15" ytl="0" xbr="25" ybr="20" rotation="90.00"/>)",
              R"(<polygon label="cat" points="10.0,5.0;30.0,5.0;20.0,15.0"/>)",
              R"(<ellipse label="cat" cx="20" cy="10" rx="10" ry="5"/>)",
              R"(<mask label="cat" rle="0, 200" left="10" top="5" width="20" height="10"/>)")));
  }
  SECTION("COCO") {
    write("annotations/instances_default.json",
          coco_with(
              R"("bbox": [15, 0, 10, 20], "attributes": {"occluded": false, "rotation": 90.0})"));
  }
  SECTION("VOC") {
    write("Annotations/a.xml",
          "<annotation><object><name>cat</name><bndbox><xmin>16</xmin><ymin>1</ymin><xmax>25</xmax>"
          "<ymax>20</ymax></bndbox><attributes><attribute><name>rotation</name><value>90.0</value>"
          "</attribute></attributes></object></annotation>");
  }
  SECTION("LabelMe") {
    write(
        "Annotations/a.xml",
        "<annotation><object><name>dog</name><deleted>1</deleted></object><object><name>cat</name>"
        "<polygon><pt><x>10</x><y>5</y></pt><pt><x>30</x><y>15</y></pt></polygon></object></"
        "annotation>");
  }
  SECTION("YOLO") {
    write("images/a.txt", "1 0.5 0.5 0.5 0.5\n");
    write("obj.names", "dog\ncat\n");
  }
  CHECK(boxes("images") == the_cat);
}

TEST_CASE_METHOD(BoxExport, "a CVAT project's subsets keep their own boxes, under the same names") {
  image("images/Test/a.png");
  image("images/Train/a.png");
  write("annotations.xml", R"(<annotations><meta><project/></meta>
<image name="a.png" subset="Test"><box label="dog" xtl="1" ytl="2" xbr="3" ybr="4"/></image>
<image name="a.png" subset="Train"><box label="cat" xtl="10" ytl="5" xbr="30" ybr="15"/></image>
</annotations>)");
  CHECK(boxes("images/Train") == the_cat);
  CHECK(boxes("images/Test") == "dog 1 2 3 4|");
}

TEST_CASE_METHOD(BoxExport, "labelme's COCO export is found, and is not said to be left out") {
  image("set/JPEGImages/a.png");
  write("set/annotations.json",
        coco_with(R"("bbox": [10, 5, 20, 10])", R"("file_name": "JPEGImages/a.png")"));
  CHECK(boxes("set/JPEGImages") == the_cat);
  CHECK(boxes("set") == the_cat);
  CHECK_THAT(notes_of(dataset::ImageSet::open(*this / "set")), ContainsSubstring("1 text file"));
  CHECK(open("set").notes().empty());
  image("set/Visualization/a.png");
  CHECK(names_of(open("set")) == std::vector<std::string>{"JPEGImages/a.png"});
}

TEST_CASE_METHOD(BoxExport, "Label Studio's, labelme's and Detectron2's files are read") {
  image("images/a.png");
  SECTION("Label Studio's COCO") {
    write("result.json", coco_with(R"("segmentation": [], "bbox": [10, 5, 20, 10], "ignore": 0)",
                                   R"("file_name": "../../media/upload/3/a.png")"));
  }
  SECTION("Label Studio's YOLO") {
    write("labels/a.txt", "1 0.5 0.5 0.5 0.5\n");
    write("classes.txt", "dog\ncat\n");
    write("notes.json", R"({"categories": [{"id": 0, "name": "dog"}, {"id": 1, "name": "cat"}]})");
  }
  SECTION("labelme") {
    write("images/a.json", GENERATE(labelme_with("rectangle", "[[30, 15], [10, 5]]"),
                                    labelme_with("polygon", "[[10, 5], [30, 5], [20, 15]]")));
  }
  SECTION("corners, a polygon alone, or normalised") {
    write("annotations/all.json", coco_with(GENERATE(R"("bbox": [10, 5, 30, 15], "bbox_mode": 0)",
                                                     R"("segmentation": [[10, 5, 30, 5, 20, 15]])",
                                                     R"("bbox": [0.25, 0.25, 0.5, 0.5])")));
  }
  CHECK(boxes("images") == the_cat);
}

TEST_CASE_METHOD(BoxExport, "Roboflow's and Ultralytics' layouts are read") {
  SECTION("Roboflow's COCO") {
    image("train/a_png.rf.01ab.png");
    write("train/_annotations.coco.json",
          coco_with(R"("bbox": [10, 5, 20, 10])", R"("file_name": "a_png.rf.01ab.png")"));
    CHECK(boxes("train") == the_cat);
  }
  SECTION("a folder for each split") {
    image("train/images/a.png");
    write("train/labels/a.txt", "1 0.5 0.5 0.5 0.5");
    write("data.yaml", "train: ../train/images\nnc: 2\nnames: ['dog', 'cat']\n");
    CHECK(boxes("train/images") == the_cat);
  }
  SECTION("oriented boxes and poses") {
    image("images/train/a.png");
    write("labels/val/a.txt", "0 0.1 0.1 0.1 0.1");
    const bool is_pose = GENERATE(false, true);
    write("labels/train/a.txt",
          is_pose ? "0 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.6" : "0 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5");
    write("data.yaml", std::string("names:\n  0: cat\n") + (is_pose ? "kpt_shape: [2, 2]\n" : ""));
    CHECK(boxes("images/train") == the_cat);
  }
}

TEST_CASE_METHOD(BoxExport, "a table or a YAML file is not taken for damaged JSON") {
  const std::string name = GENERATE("_annotations.CSV", "data.yaml");
  image("images/a.png");
  write(name, "filename,class,xmin,ymin,xmax,ymax\na.png,cat,10,5,30,15\n");
  CHECK_THROWS_WITH(boxes("images", name), ContainsSubstring(name + " is not in a format"));
}

TEST_CASE_METHOD(BoxExport, "a shape that gives no box is refused by name") {
  image("images/a.png");
  const auto [name, text, cause] = GENERATE(table<std::string, std::string, std::string>(
      {{"annotations.xml", cvat_with(R"(<points label="cat" points="1,2"/>)"), "<points>"},
       {"annotations.xml", R"(<annotations><track id="0"/></annotations>)", "tracks"},
       {"images/a.json", labelme_with("line", "[[1, 1], [5, 5]]"), "`line`"},
       {"annotations/all.json", coco_with(R"("keypoints": [1, 2, 2])"), "no bbox"}}));
  write(name, text);
  CHECK_THROWS_WITH(boxes("images"), ContainsSubstring(name) && ContainsSubstring(cause));
}

TEST_CASE_METHOD(BoxExport, "namesakes in several folders each get their own boxes") {
  image("images/cam1/a.png");
  image("images/cam2/a.png");
  write("classes.txt", "cat\ndog\n");
  write("labels/cam2/a.txt", "1 0.5 0.5 1 1");
  CHECK(boxes("images") == "|dog 0 0 40 20|");
  write("labels/cam1/a.txt", "0 0.5 0.5 0.5 0.5");
  CHECK(boxes("images") == "cat 10 5 30 15|dog 0 0 40 20|");
  write("all.json", coco_with(R"("bbox": [10, 5, 20, 10])", R"("file_name": "cam2/a.png")"));
  CHECK(names_of(open("images", "all.json")) == std::vector<std::string>{"cam2/a.png"});
}

TEST_CASE_METHOD(BoxExport, "an image is no background beside boxes that match no image") {
  image("images/a.png");
  image("images/b.png");
  write("labels/a.txt", "0 0.5 0.5 0.5 0.5");
  CHECK(boxes("images") == "0 10 5 30 15||");
  write("labels/b (1).txt", "0 0.5 0.5 0.5 0.5");
  CHECK_THROWS_WITH(boxes("images"), ContainsSubstring("b.png") && ContainsSubstring("b (1).txt"));
  write(
      "all.json",
      R"({"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "cat"}], "annotations": [{"image_id": 2, "category_id": 1, "bbox": [1, 1, 5, 5]}]})");
  CHECK_THROWS_WITH(boxes("images", "all.json"), ContainsSubstring("image_id"));
}

TEST_CASE_METHOD(BoxExport, "a stated size scales the boxes only where it leaves no doubt") {
  image("images/a.png");
  const auto stated = [&](int width, int height, std::string_view box) {
    write("all.json", coco_with(fmt::format(R"("bbox": [{}])", box),
                                fmt::format(R"("file_name": "a.png", "width": {}, "height": {})",
                                            width, height)));
    return boxes("images", "all.json");
  };
  CHECK(stated(80, 40, "20, 10, 40, 20") == the_cat);
  CHECK(stated(8, 8, "10, 5, 20, 10") == the_cat);
  CHECK_THROWS_WITH(stated(100, 100, "10, 5, 20, 10"), ContainsSubstring("100 x 100"));
}

TEST_CASE_METHOD(BoxExport, "shards keep the boxes") {
  image("images/a 100%.png");
  image("images/b.png");
  write("labels/a 100%.txt", "1 0.5 0.5 0.5 0.5");
  write("classes.txt", "dog\ncat\n");
  dataset::pack(dataset::ImageSet::open(*this / "images"), *this / "packed/shards", 1000, {},
                {.boxes = open("images")});
  CHECK(boxes("packed/shards") == "cat 10 5 30 15||");
}

}  // namespace swav::test
