// Pascal VOC's XML, with what CVAT, LabelMe and roLabelImg add to it, and CVAT's own XML for
// images.

#include <algorithm>
#include <numbers>

#include <pugixml.hpp>

#include "base/text.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {
namespace {

constexpr int max_xml_depth = 32;
constexpr uint64_t max_cvat_bytes = 1 << 30;

struct DepthCheck : pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& /*node*/) override { return depth() < max_xml_depth; }
};

pugi::xml_document read_xml(const fs::path& file, uint64_t limit, std::string_view root,
                            std::string_view format) {
  const std::string text = storage::read_text(file, limit);
  pugi::xml_document document;
  const pugi::xml_parse_result result =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!result) {
    throw InputError("{}:{}: damaged XML: {}; correct or remove the file", file.string(),
                     1 + std::ranges::count(text.substr(0, result.offset), '\n'),
                     result.description());
  }
  if (DepthCheck check;
      !document.traverse(check) || lowercase(document.document_element().name()) != root)
    throw InputError(
        "{} is not {}, which has an <{}> of at most {} levels; give a COCO or CVAT file, or a "
        "folder of VOC, YOLO or labelme files",
        file.string(), format, root, max_xml_depth);
  return document;
}

std::optional<Box> polygon_of(const pugi::xml_node& object) {
  std::vector<double> points;
  for (const pugi::xml_node& point : object.child("polygon").children("pt")) {
    for (const char* axis : {"x", "y"}) {
      const std::optional<double> number = coordinate_of(point.child_value(axis));
      if (!number) return std::nullopt;
      points.push_back(*number);
    }
  }
  return points.empty() ? std::nullopt
                        : std::optional(polygon_box(points, image::Coverage::centres));
}

// Pixels count from 1, and both ends are in the box. Many files count from 0 all the same.
Box voc_box(const pugi::xml_node& object, const fs::path& file) {
  const char* kind = object.child("robndbox") ? "robndbox" : "bndbox";
  const auto number = [&](const char* name) {
    const std::optional<double> found = coordinate_of(object.child(kind).child_value(name));
    if (!found)
      throw InputError("{}: the object `{}` has no number in {}/{}; correct or remove it",
                       file.string(), excerpt(object.child_value("name")), kind, name);
    return *found;
  };
  if (object.child("robndbox")) {
    return rotated(
        {number("cx") - number("w") / 2, number("cy") - number("h") / 2, number("w"), number("h")},
        number("angle") * 180 / std::numbers::pi);
  }
  const auto start = [](double pixel) { return pixel >= 0 ? std::max(pixel - 1, 0.0) : pixel - 1; };
  const auto [xmin, ymin, xmax, ymax] =
      std::array{number("xmin"), number("ymin"), number("xmax"), number("ymax")};
  const double left = start(std::min(xmin, xmax));
  const double top = start(std::min(ymin, ymax));
  Box box{left, top, std::max(xmin, xmax) - left, std::max(ymin, ymax) - top};
  for (const pugi::xml_node& attribute : object.child("attributes").children("attribute")) {
    if (trim(attribute.child_value("name")) == "rotation")
      return rotated(box, coordinate_of(attribute.child_value("value")).value_or(0));
  }
  return box;
}

Box cvat_box(const pugi::xml_node& shape, const std::string& place) {
  const std::string_view kind = shape.name();
  const auto checked = [&](const std::string& text) {
    const std::optional<double> found = coordinate_of(text);
    if (!found)
      throw InputError("{}: a <{}> has `{}` for a number; export it again", place, kind,
                       excerpt(text));
    return *found;
  };
  const auto number = [&](const char* name) { return checked(shape.attribute(name).value()); };
  const auto numbers = [&](const char* name) {
    std::vector<double> all;
    for (const std::string& word : split_words(shape.attribute(name).value(), ",; "))
      all.push_back(checked(word));
    return all;
  };
  const double angle = shape.attribute("rotation") ? number("rotation") : 0;
  Outline outline;
  if (kind == "box") {
    const std::array corners = {number("xtl"), number("ytl"), number("xbr"), number("ybr")};
    outline.add_rectangle(corners[0], corners[1], corners[2], corners[3]);
    return rotated(outlined(bounds_of(corners), outline), angle);
  }
  if (kind == "mask") {
    const Box box{number("left"), number("top"), number("width"), number("height")};
    const RunLengths runs{numbers("rle"), box.left, box.top, box.width, box.height};
    return outlined(box, runs.outline());
  }
  if (kind == "ellipse") {
    const auto [x, y, across, down] =
        std::array{number("cx"), number("cy"), number("rx"), number("ry")};
    outline.add_ellipse(x, y, across, down);
    return rotated(outlined({x - across, y - down, 2 * across, 2 * down}, outline), angle);
  }
  if (const std::vector<double> points = numbers("points"); kind == "polygon" && points.size() >= 6)
    return polygon_box(points, outline.coverage);
  throw InputError("{}: a <{}> gives no box; turn it into a box or a polygon, or remove it", place,
                   excerpt(kind));
}

}  // namespace

Annotation read_voc(const fs::path& file, ClassNames& classes) {
  const pugi::xml_document document =
      read_xml(file, max_box_file_bytes, "annotation", "Pascal VOC's XML");
  const pugi::xml_node root = document.document_element();
  Annotation own{.width = coordinate_of(root.child("size").child_value("width")).value_or(0),
                 .height = coordinate_of(root.child("size").child_value("height")).value_or(0)};
  for (const pugi::xml_node& object : root.children("object")) {
    if (trim(object.child_value("deleted")) == "1") continue;
    const std::string name(trim(object.child_value("name")));
    if (name.empty())
      throw InputError("{}: an object has no name; give it one, or remove it", file.string());
    const std::optional<Box> polygon = polygon_of(object);
    Box& box = own.boxes.emplace_back(polygon && !object.child("bndbox") ? *polygon
                                                                         : voc_box(object, file));
    if (polygon) box.outline = polygon->outline;
    box.label = classes.number_of(name);
    const std::string mark = lowercase(trim(object.child_value("difficult")));
    box.is_difficult = mark == "1" || mark == "true";
  }
  return own;
}

Annotations read_cvat(const fs::path& file) {
  const pugi::xml_document document = read_xml(file, max_cvat_bytes, "annotations", "CVAT's XML");
  const pugi::xml_node root = document.document_element();
  if (root.child("track") || !root.child("image"))
    throw InputError("{} has tracks of a video, or no images; export it as `CVAT for images`",
                     file.string());
  Annotations all;
  ClassNames classes;
  const bool is_project = !root.child("meta").child("project").empty();
  for (const pugi::xml_node& image : root.children("image")) {
    // A project's subsets have a folder each, and may repeat each other's names.
    const fs::path folder = is_project ? image.attribute("subset").value() : "";
    Annotation& own = all.images.emplace_back(
        Annotation{.file = folder / image.attribute("name").value(),
                   .id = std::to_string(all.images.size() + 1),
                   .width = coordinate_of(image.attribute("width").value()).value_or(0),
                   .height = coordinate_of(image.attribute("height").value()).value_or(0)});
    for (const pugi::xml_node& shape : image.children()) {
      if (shape.type() != pugi::node_element || std::string_view(shape.name()) == "tag") continue;
      own.boxes.push_back(
          cvat_box(shape, fmt::format("{}, at {}", file.string(), excerpt(own.file))));
      own.boxes.back().label = classes.number_of(shape.attribute("label").value());
    }
  }
  sort_categories(all, classes);
  return all;
}

}  // namespace swav::dataset
