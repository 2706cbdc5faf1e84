// The files that hold a task's annotations. The first byte chooses the reader.
#include <cmath>

#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/annotations/masks/mask_code.h"
#include "dataset/tables/values.h"
#include "dataset/tables/words.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {
namespace {

void require_sound(const dataset::Annotation& own, size_t classes) {
  for (const dataset::Box& box : own.boxes) {
    require(std::isfinite(box.left + box.top + box.width + box.height), "a box is finite");
    require(box.label >= 0 && std::cmp_less(box.label, classes), "a box has a known class");
    if (!box.outline) continue;
    std::array<uint8_t, 35> pixels{};
    for (const image::Polygon& polygon : box.outline->polygons)
      image::fill_polygon(pixels, 7, polygon, box.outline->coverage, 1);
  }
}

}  // namespace

void parse(std::string_view input) {
  if (input.empty()) return;
  const char kind = input[0];
  const fs::path file = as_file(input.substr(1), "annotations.csv");
  if (kind == 'c' || kind == 'x') {
    const dataset::Annotations all =
        kind == 'c' ? dataset::read_coco(file, /*keeps_outlines=*/true) : dataset::read_cvat(file);
    for (const dataset::Annotation& own : all.images) require_sound(own, all.categories.size());
  } else if (kind == 'v' || kind == 'l') {
    dataset::ClassNames classes;
    const dataset::Annotation own =
        (kind == 'v' ? dataset::read_voc : dataset::read_labelme)(file, classes);
    require_sound(own, classes.names().size());
  } else if (kind == 'y' || kind == 'k') {
    require_sound(dataset::read_yolo(file, kind == 'k'), INT32_MAX);
  } else if (kind == 'u') {
    const fs::path yaml = as_file(input.substr(1), "data.yaml");
    for (const std::string& name : dataset::YoloSet::in(yaml.parent_path()).names)
      require(!name.empty(), "each class has a name");
  } else if (kind == 'm') {
    const dataset::MaskCode code = dataset::MaskCode::from_table(file, 255);
    require(dataset::MaskCode::parse(code.text(), code.classes).numbers == code.numbers,
            "a code survives its text");
    dataset::MaskCode::parse(input, code.classes);
  } else if (kind == 'w') {
    const auto vectors = dataset::read_word_vectors(file, {"oak", "sweet pepper"});
    require(vectors[0].size() == vectors[1].size(), "vectors have one length");
  } else {
    const dataset::ImageSet set =
        kind == 'n' ? dataset::open_numbers(file, {}) : dataset::open_tags(file, {});
    const dataset::Values& values = dataset::Values::of(set);
    require((set.entry(set.size() - 1) + 1) * values.names.size() <= values.numbers.size(),
            "each image has its row");
  }
}

std::vector<std::string> seeds() {
  return {
      R"(c{"images": [{"id": 1, "file_name": "a.png", "width": 4}], "categories": [{"id": "3", "name": "cat"}], "annotations": [{"id": 5, "image_id": 1, "category_id": 3, "bbox": [1, 2, 3.5, 4], "iscrowd": 0}]})",
      R"(v<annotation><size><width>4</width></size><object><name>cat</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>2</ymax></bndbox></object></annotation>)",
      R"(v<annotation><object><name>cat</name><robndbox><cx>5</cx><cy>5</cy><w>3</w><h>2</h><angle>0.4</angle></robndbox></object><object><name>dog</name><polygon><pt><x>1</x><y>2</y></pt></polygon></object></annotation>)",
      R"(c{"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "cat"}], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "bbox_mode": 0, "attributes": {"rotation": 30}}, {"image_id": 1, "category_id": 1, "bbox": [], "segmentation": [[1, 1, 4, 1, 2, 5]]}]})",
      R"(x<annotations><image name="a.png" width="9" height="9"><box label="cat" xtl="1" ytl="2" xbr="3" ybr="4" rotation="10"/><polygon label="dog" points="1,1;4,1;2,5"/><ellipse label="dog" cx="4" cy="4" rx="1" ry="2"/></image></annotations>)",
      R"(l{"imageWidth": 9, "shapes": [{"label": "cat", "shape_type": "circle", "points": [[4, 4], [5, 5]]}, {"label": "dog", "points": [[1, 1], [4, 1], [2, 5]]}]})",
      R"(c{"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "cat"}], "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": {"size": [4, 8], "counts": "922000;"}}, {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": {"size": [3, 4], "counts": [1, 9, 2]}}]})",
      R"(x<annotations><image name="a.png"><mask label="cat" rle="1, 9, 2" left="1" top="1" width="3" height="4"/></image></annotations>)",
      R"(l{"shapes": [{"label": "cat", "shape_type": "mask", "points": [[1, 1], [4, 2]], "mask": "iVBORw0KGgoAAAANSUhEUgAAAAQAAAACCAAAAABawyK/AAAAEklEQVR4nGNkYGRgYGJgYGAAAAAmAAVXCXPzAAAAAElFTkSuQmCC"}]})",
      "unames:\n  0: cat\n  1: dog\nkpt_shape: [2, 3]\n",
      "k0 0.5 0.5 0.2 0.2 0.4 0.4 0.6 0.6\n",
      "tpath,tags\na.png,\"['cat', 'big dog']\"\nb.png,{'dog'}\n",
      "y0 0.5 0.5 0.2 0.2\r\n1 0 0 1 0 1 1\n",
      "mname,r,g,b\nroad,128,0,0\n2 tree #00ff00\nvoid 7\n",
      "mid;class;colour;note\n1;road 2;#800000;wet\n2;tree;#00ff00\nTotal;3\n",
      "woak 1 2\nsweet 2 0\npepper 4 2e0\n",
      "npath;x;y\na.png;1,5;\nb.png;-2;3\n",
      "tpath,tags\na.png,cat|dog\nb.png,dog\n",
      "tpath,cat,dog\na.png,1,-1\nb.png,0,\n"};
}

}  // namespace swav::fuzz
