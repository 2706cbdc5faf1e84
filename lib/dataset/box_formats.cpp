// The box files that are one to an image: VOC's XML and YOLO's text.

#include <algorithm>
#include <cmath>

#include <pugixml.hpp>

#include "base/text.h"
#include "config/node.h"
#include "dataset/boxes.h"
#include "dataset/labels.h"

namespace swav::dataset {
namespace {

constexpr uint64_t max_box_file_bytes = 16 << 20;
constexpr int max_xml_depth = 32;
constexpr double max_coordinate = 1e9;

std::optional<double> coordinate_of(std::string text) {
  std::ranges::replace(text, ',', '.');
  const std::optional<double> number = number_of(trim(text));
  return number && std::abs(*number) < max_coordinate ? number : std::nullopt;
}

struct DepthCheck : pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& /*node*/) override { return depth() < max_xml_depth; }
};

// Pixels count from 1, and both ends are in the box. Many files count from 0 all the same.
Box voc_box(const pugi::xml_node& object, const fs::path& file) {
  const auto side = [&](const char* name) {
    const std::optional<double> number = coordinate_of(object.child("bndbox").child_value(name));
    if (!number)
      throw InputError("{}: the object `{}` has no number in bndbox/{}; correct or remove it",
                       file.string(), excerpt(object.child_value("name")), name);
    return *number;
  };
  const auto start = [](double pixel) { return pixel >= 0 ? std::max(pixel - 1, 0.0) : pixel - 1; };
  const double left = start(side("xmin"));
  const double top = start(side("ymin"));
  const std::string mark = lowercase(trim(object.child_value("difficult")));
  return {.left = left,
          .top = top,
          .width = side("xmax") - left,
          .height = side("ymax") - top,
          .is_difficult = mark == "1" || mark == "true"};
}

// After a pose's box, each point has its visibility, of which 2 can be no polygon's.
bool has_keypoints(const std::vector<double>& numbers) {
  if (numbers.size() < 8 || numbers.size() % 3 != 2) return false;
  bool is_clear = numbers.size() % 2 == 0;
  for (size_t i = 7; i < numbers.size(); i += 3) {
    if (numbers[i] != 0 && numbers[i] != 1 && numbers[i] != 2) return false;
    is_clear = is_clear || numbers[i] == 2;
  }
  return is_clear || std::all_of(numbers.begin() + 5, numbers.end(), std::logical_not());
}

// A class, then the middle and the size and perhaps a score, or the corners of a polygon.
std::optional<Box> yolo_box(const std::vector<std::string>& words) {
  std::vector<double> numbers;
  for (const std::string& word : words) {
    const std::optional<double> number = coordinate_of(word);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  if (has_keypoints(numbers)) numbers.resize(5);
  const size_t count = numbers.size();
  if (count < 5 || (count > 6 && count % 2 == 0) || numbers[0] < 0 ||
      numbers[0] != std::floor(numbers[0]))
    return std::nullopt;
  Box box{numbers[1] - numbers[3] / 2, numbers[2] - numbers[4] / 2, numbers[3], numbers[4],
          static_cast<int>(numbers[0])};
  if (count <= 6) return box;
  box = box.spanning({numbers[1], numbers[2]}, {numbers[1], numbers[2]});
  for (size_t i = 3; i < count; i += 2) {
    const auto [x0, y0, x1, y1] = box.corners();
    box = box.spanning({std::min(x0, numbers[i]), std::min(y0, numbers[i + 1])},
                       {std::max(x1, numbers[i]), std::max(y1, numbers[i + 1])});
  }
  return box;
}

// A list, or a map by number. Other YAML files may lie there too.
std::vector<std::string> names_in_yaml(const fs::path& file) try {
  const config::Node root =
      config::parse_yaml(read_file(file, config::max_config_bytes), file.native());
  const config::Node* given = root.find("names");
  std::vector<std::string> names(given ? given->children.size() : 0);
  for (size_t place = 0; place < names.size(); ++place) {
    const config::Node& name = given->children[place];
    const size_t number =
        given->kind == config::Node::Kind::map ? parse_int(name.key).value_or(-1) : place;
    if (number >= names.size()) return {};
    names[number] = name.text;
  }
  return names;
} catch (const InputError&) {
  return {};
}

std::vector<std::string> yolo_names_in(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(folder, absent)) {
    const std::string extension = lowercase(file.extension().native());
    if (extension == ".yaml" || extension == ".yml" || extension == ".names" ||
        file.filename() == "classes.txt")
      files.push_back(file);
  }
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    std::vector<std::string> names =
        lowercase(file.extension().native()).starts_with(".y")
            ? names_in_yaml(file)
            : split_words(decode_text(read_file(file, max_box_file_bytes), file.native()), "\n");
    if (!names.empty()) return names;
  }
  return {};
}

}  // namespace

Annotation read_voc(const fs::path& file, std::vector<Category>& categories) {
  const std::string text = decode_text(read_file(file, max_box_file_bytes), file.native());
  pugi::xml_document document;
  const pugi::xml_parse_result result =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!result) {
    throw InputError("{}:{}: damaged XML: {}; correct or remove the file", file.string(),
                     1 + std::ranges::count(text.substr(0, result.offset), '\n'),
                     result.description());
  }
  const pugi::xml_node root = document.document_element();
  if (DepthCheck check; !document.traverse(check) || lowercase(root.name()) != "annotation")
    throw InputError(
        "{} is not Pascal VOC's XML, which has an <annotation> of at most {} levels; export the "
        "boxes as VOC, COCO or YOLO",
        file.string(), max_xml_depth);
  Annotation own{.unit = Annotation::Unit::own_pixels,
                 .width = coordinate_of(root.child("size").child_value("width")).value_or(0),
                 .height = coordinate_of(root.child("size").child_value("height")).value_or(0)};
  for (const pugi::xml_node& object : root.children("object")) {
    const std::string name = composed(trim(object.child_value("name")));
    if (name.empty())
      throw InputError("{}: an object has no name; give it one, or remove it", file.string());
    Box& box = own.boxes.emplace_back(voc_box(object, file));
    box.label =
        static_cast<int>(std::ranges::find(categories, name, &Category::name) - categories.begin());
    if (box.label == std::ssize(categories)) categories.push_back({name});
  }
  return own;
}

Annotation read_yolo(const fs::path& file) {
  Annotation own{.unit = Annotation::Unit::shares, .width = 1, .height = 1};
  LineReader lines(file);
  for (int64_t number = 1; const auto line = lines.next(); ++number) {
    std::vector<std::string> words = split_words(*line, " \t;");
    if (words.size() < 5) words = split_words(*line, " \t;,");
    if (words.empty() || words[0].starts_with('#')) continue;
    for (std::string& word : words) word.erase(word.find_last_not_of(',') + 1);
    const std::optional<Box> box = yolo_box(words);
    if (!box)
      throw InputError(
          "{}:{}: `{}` is no box; a line is a class's number from 0, then the middle's x and y, "
          "the width and the height",
          file.string(), number, excerpt(*line));
    if (std::max({box->left, box->top, box->width, box->height}) > 2)
      throw InputError("{}:{}: `{}` seems to be in pixels; divide by the image's width and height",
                       file.string(), number, excerpt(*line));
    own.boxes.push_back(*box);
  }
  return own;
}

std::vector<Category> find_yolo_names(const fs::path& folder) {
  std::vector<Category> categories;
  fs::path place = (fs::absolute(folder) / "").lexically_normal().parent_path();
  for (int level = 0; level < 3 && categories.empty(); ++level, place = place.parent_path()) {
    for (const std::string& name : yolo_names_in(place))
      categories.push_back({name, std::to_string(categories.size())});
  }
  return categories;
}

}  // namespace swav::dataset
