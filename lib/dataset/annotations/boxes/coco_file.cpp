// COCO's JSON, read as a stream, since most of its bulk is outlines that a detector has no use for.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {
namespace {

using nlohmann::json;

constexpr uint64_t max_coco_bytes = uint64_t{8} << 30;
constexpr int max_coco_depth = 32;
constexpr size_t max_item_values = 64;

class DecodedFile : public std::streambuf {
 public:
  explicit DecodedFile(const fs::path& path) : file_(path) {}

 protected:
  int_type underflow() override {
    for (text_.clear(); text_.empty() && file_.has_more();) text_ = file_.next();
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return text_.empty() ? traits_type::eof() : traits_type::to_int_type(text_[0]);
  }

 private:
  storage::TextFile file_;
  std::string text_;
};

// An object's `segmentation`: polygons, or the `size` and the `counts` of a run-length mask.
struct Segmentation {
  std::vector<std::vector<double>> polygons;
  std::vector<double> size;  // the height and the width
  std::vector<double> counts;

  bool has_damaged_polygon() const {
    return std::ranges::any_of(polygons, [](const std::vector<double>& points) {
      return points.size() % 2 == 1 || !std::isfinite(std::reduce(points.begin(), points.end()));
    });
  }

  // The two corners around the polygons, if there are any.
  json bounds() const {
    std::vector<double> points;
    for (const std::vector<double>& polygon : polygons)
      points.insert(points.end(), polygon.begin(), polygon.end());
    return points.size() < 6 || has_damaged_polygon() ? json::array()
                                                      : json(bounds_of(points).corners());
  }

  Outline outline() const {
    if (size.size() == 2)
      return RunLengths{
          .counts = counts, .width = size[1], .height = size[0], .goes_down_columns = true}
          .outline();
    Outline outline;
    if (has_damaged_polygon()) return outline;
    for (const std::vector<double>& polygon : polygons) outline.add_polygon(polygon);
    return outline;
  }
};

// Hands on each object in a list at the top, with its plain members, its `bbox`, the rotation among
// its `attributes`, and its `segmentation`.
class CocoItems {
 public:
  using Use = std::function<void(const std::string& list, const json& item, const Segmentation&)>;

  explicit CocoItems(Use use) : use_(std::move(use)) {}

  bool null() {
    if (is_in_segmentation()) add_to_segmentation(NAN);
    return true;
  }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  static bool binary(json::binary_t& /*value*/) { return true; }
  bool start_object(size_t /*size*/) { return enter(); }
  bool start_array(size_t /*size*/) {
    if (member_ == "segmentation" && (depth_ == 3 || depth_ == 4))
      segmentation_.polygons.emplace_back();
    return enter();
  }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }

  bool key(std::string& name) {
    if (depth_ == 1) list_ = name;
    if (depth_ == 3) member_ = name;
    if (depth_ == 4) inner_ = name;
    return true;
  }

  [[noreturn]] static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                                       const json::exception& error) {
    const std::string_view reason = error.what();
    throw InputError(
        "it is not complete JSON ({}); give a COCO file, or a folder of VOC or YOLO files",
        excerpt(reason.substr(reason.find(']') + 2)));
  }

 private:
  template <typename T>
  bool add(const T& value) {
    if (depth_ == 3 && item_.size() < max_item_values) item_[member_] = value;
    if (depth_ == 4 && member_ == "bbox" && box_.size() < max_item_values) box_.push_back(value);
    if (depth_ == 4 && member_ == "attributes" && inner_ == "rotation") item_[inner_] = value;
    if (is_in_segmentation()) add_to_segmentation(value);
    return true;
  }

  bool is_in_segmentation() const { return depth_ >= 4 && member_ == "segmentation"; }

  void add_to_segmentation(const std::string& text) {
    if (depth_ == 4 && inner_ == "counts") {
      segmentation_.counts = RunLengths::unpack(text);
    } else {
      add_to_segmentation(number_of(text).value_or(NAN));
    }
  }

  void add_to_segmentation(double number) {
    if (inner_ == "counts") segmentation_.counts.push_back(number);
    if (inner_ == "size") segmentation_.size.push_back(number);
    if (inner_.empty() && !segmentation_.polygons.empty())
      segmentation_.polygons.back().push_back(number);
  }

  bool enter() {
    if (++depth_ > max_coco_depth)
      throw InputError("it nests deeper than the limit of {} levels; check that it is a COCO file",
                       max_coco_depth);
    return true;
  }

  bool leave() {
    if (depth_ == 4) inner_.clear();
    if (depth_-- != 3) return true;
    item_["bbox"] = std::exchange(box_, json::array());
    use_(list_, item_, std::exchange(segmentation_, {}));
    item_.clear();
    return true;
  }

  Use use_;
  int depth_ = 0;
  std::string list_;
  std::string member_;
  std::string inner_;
  Segmentation segmentation_;
  json item_ = json::object();
  json box_ = json::array();
};

// Some tools write numbers as text.
std::optional<double> number_in(const json& value) {
  std::optional<double> number;
  if (value.is_string()) number = number_of(value.get_ref<const std::string&>());
  if (value.is_number()) number = value.get<double>();
  if (value.is_boolean()) number = value.get<bool>();
  return number && std::abs(*number) < 1e18 ? number : std::nullopt;
}

// Things that are referred to by an id, perhaps before they are listed. 7, 7.0 and "7" are one id.
template <typename Thing>
struct ById {
  std::unordered_map<std::string, int> places;
  std::vector<Thing> things;

  int place_of(const json& item, const char* member) {
    if (!item.contains(member))
      throw InputError("`{}` has no {}; add it", excerpt(item.dump()), member);
    const json& id = item.at(member);
    const auto [entry, is_new] = places.try_emplace(
        id.is_string() ? id.get<std::string>() : plain_number(id.dump()), things.size());
    if (is_new) things.emplace_back();
    return entry->second;
  }
};

// The bounds of what an annotation declares. Its bbox may be Detectron2's, with corners or an
// angle.
Box coco_box(const json& item, const Segmentation& segmentation) {
  const bool has_box = !item.at("bbox").empty();
  std::vector<double> numbers;
  for (const json& each : has_box ? item.at("bbox") : segmentation.bounds())
    numbers.push_back(std::clamp(number_in(each).value_or(NAN), -1e9, 1e9));
  const auto number = [&](const char* member, double otherwise) {
    return item.contains(member) ? number_in(item.at(member)).value_or(NAN) : otherwise;
  };
  const double mode = has_box ? number("bbox_mode", 1) : 0;
  const double angle = has_box ? number("rotation", 0) : 0;
  if (std::isfinite(std::reduce(numbers.begin(), numbers.end(), angle))) {
    if (numbers.size() == 4 && mode == 0) return bounds_of(numbers);
    if (numbers.size() == 4 && mode == 1)
      return rotated({numbers[0], numbers[1], numbers[2], numbers[3]}, angle);
    if (numbers.size() == 5 && mode == 4)
      return rotated(
          {numbers[0] - numbers[2] / 2, numbers[1] - numbers[3] / 2, numbers[2], numbers[3]},
          numbers[4]);
  }
  throw InputError(
      "the annotation `{}` has no polygon, and no bbox of a left, a top, a width and a height; "
      "correct or remove it",
      excerpt(item.dump()));
}

struct CocoReader {
  bool keeps_outlines;
  ById<Annotation> images;
  ById<Category> categories;
  std::set<std::pair<int, std::vector<double>>> mask_sizes;  // with the place of the image

  void add(const std::string& list, const json& item, const Segmentation& segmentation) {
    const auto number = [&](const char* member, double otherwise) {
      return item.contains(member) ? number_in(item.at(member)).value_or(otherwise) : otherwise;
    };
    const auto text = [&](const char* member) {
      if (!item.contains(member))
        throw InputError("`{}` in {} has no {}; add it", excerpt(item.dump()), list, member);
      return item.at(member).is_string() ? item.at(member).get<std::string>()
                                         : item.at(member).dump();
    };
    if (list == "images") {
      const int place = images.place_of(item, "id");
      Annotation& own = images.things[place];
      if (!own.id.empty())
        throw InputError("two images have the id {}; renumber them", excerpt(own.id));
      own = {text("file_name"),  item.at("id").dump(), Annotation::Unit::pixels,
             number("width", 0), number("height", 0),  std::move(own.boxes)};
    } else if (list == "categories") {
      const int place = categories.place_of(item, "id");
      categories.things[place] = {text("name"), item.at("id").dump()};
    } else if (list == "annotations") {
      Box box = coco_box(item, segmentation);
      if (keeps_outlines) {
        Outline outline = segmentation.outline();
        if (number("with_edge", 0) != 0) outline.coverage = image::Coverage::with_edge;
        box = outlined(box, std::move(outline));
      }
      box.label = categories.place_of(item, "category_id");
      box.area = number("area", -1);
      box.is_crowd = number("iscrowd", 0) != 0;
      box.is_difficult = number("difficult", 0) != 0;
      const int place = images.place_of(item, "image_id");
      images.things[place].boxes.push_back(box);
      if (box.outline && segmentation.size.size() == 2)
        mask_sizes.emplace(place, segmentation.size);
    }
    if (categories.things.size() > max_box_classes)
      throw InputError("it has over the limit of {} classes; join some",
                       with_commas(max_box_classes));
  }

  // With the categories in the order of their ids.
  Annotations finish() && {
    Annotations all;
    for (const auto& [id, place] : categories.places) {
      if (categories.things[place].id.empty())
        throw InputError("it has boxes of the category {}, which `categories` lacks; add it there",
                         excerpt(id));
    }
    // Nothing says where a mask of another size than its image's lies.
    for (const auto& [place, size] : mask_sizes) {
      Annotation& own = images.things[place];
      if (own.width > 0 && size != std::vector{own.height, own.width}) drop_outlines(own);
    }
    all.categories = categories.things;
    std::ranges::sort(all.categories, {},
                      [](const Category& each) { return std::pair(each.id.size(), each.id); });
    std::map<std::string, int> numbers;
    for (const Category& each : all.categories) numbers.emplace(each.id, numbers.size());
    int64_t orphans = 0;
    for (Annotation& own : images.things) {
      for (Box& box : own.boxes) box.label = numbers.at(categories.things[box.label].id);
      orphans += own.id.empty() ? std::ssize(own.boxes) : 0;
      if (!own.id.empty()) all.images.push_back(std::move(own));
    }
    if (all.images.empty())
      throw InputError(
          "it lists no `images`; give a COCO annotation file, which Label Studio exports too");
    const auto bare =
        std::ranges::find_if(all.images, [](const Annotation& own) { return own.boxes.empty(); });
    if (orphans > 0 && bare != all.images.end())
      throw InputError(
          "{} has no annotation, which would mean no objects, but there are {} whose image_id is "
          "not among the images; correct or remove those",
          excerpt(bare->file), with_commas(orphans));
    if (orphans > 0)
      all.notes.push_back(fmt::format("left out {} whose image_id is not among the images",
                                      count_of(orphans, "annotation")));
    return all;
  }
};

// COCO has no member for how polygons are filled, so `with_edge` is our own.
std::string outline_text(const Outline& outline) {
  std::vector<std::string> polygons;
  for (const image::Polygon& polygon : outline.polygons) {
    std::vector<float> points;
    for (const auto& corner : polygon) points.insert(points.end(), corner.begin(), corner.end());
    polygons.push_back(fmt::format("[{}]", fmt::join(points, ",")));
  }
  return fmt::format(R"(,"segmentation":[{}],"with_edge":{})", fmt::join(polygons, ","),
                     outline.coverage == image::Coverage::with_edge);
}

}  // namespace

Annotations read_coco(const fs::path& file, bool keeps_outlines) {
  if (storage::open(file).size > max_coco_bytes)
    throw InputError("{} is over the limit of 8 GiB; split it", file.string());
  try {
    CocoReader reader{keeps_outlines};
    CocoItems items(std::bind_front(&CocoReader::add, &reader));
    DecodedFile text(file);
    std::istream stream(&text);
    json::sax_parse(stream, &items);
    return std::move(reader).finish();
  } catch (const InputError& error) {
    throw InputError("{}: {}", file.string(), error.what());
  }
}

std::string coco_text(const Annotations& all) {
  std::array<std::string, 3> lists;
  auto& [images, categories, annotations] = lists;
  for (const Category& each : all.categories)
    categories += fmt::format(",\n{{\"id\":{},\"name\":{}}}", each.id, json_string(each.name));
  for (int64_t count = 0; const Annotation& own : all.images) {
    images +=
        fmt::format(",\n{{\"id\":{},\"file_name\":{},\"width\":{},\"height\":{}}}", own.id,
                    json_string(percent_encode(percent_decode(own.file))), own.width, own.height);
    for (const Box& box : own.boxes) {
      annotations += fmt::format(
          ",\n{{\"id\":{},\"image_id\":{},\"category_id\":{},\"bbox\":[{},{},{},{}],\"area\":{},"
          "\"iscrowd\":{:d},\"difficult\":{:d}{}}}",
          ++count, own.id, all.categories[box.label].id, box.left, box.top, box.width, box.height,
          box.area, box.is_crowd, box.is_difficult, box.outline ? outline_text(*box.outline) : "");
    }
  }
  for (std::string& list : lists) list.erase(0, 1);
  return fmt::format("{{\"images\":[{}],\n\"categories\":[{}],\n\"annotations\":[{}]}}\n", images,
                     categories, annotations);
}

}  // namespace swav::dataset
