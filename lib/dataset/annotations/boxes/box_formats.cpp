// What the readers of box files share.

#include "dataset/annotations/boxes/box_formats.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {

int ClassNames::number_of(const std::string& name) {
  const auto [entry, is_new] = numbers_.try_emplace(class_key(name), names_.size());
  if (is_new) names_.push_back(composed(name));
  if (names_.size() > max_box_classes)
    throw InputError("the boxes have over the limit of {} classes; join some",
                     with_commas(max_box_classes));
  return entry->second;
}

void sort_categories(Annotations& all, const ClassNames& classes) {
  ClassNames sorted;
  for (const std::string& name : sorted_classes(classes.names()))
    all.categories.push_back({name, std::to_string(sorted.number_of(name) + 1)});
  std::vector<int> numbers;
  for (const std::string& name : classes.names()) numbers.push_back(sorted.number_of(name));
  for (Annotation& own : all.images) {
    for (Box& box : own.boxes) box.label = numbers.at(box.label);
  }
  note_odd_classes(sorted.names(), all.notes);
}

std::optional<double> coordinate_of(std::string text) {
  constexpr double max_coordinate = 1e9;
  std::ranges::replace(text, ',', '.');
  const std::optional<double> number = number_of(trim(text));
  return number && std::abs(*number) < max_coordinate ? number : std::nullopt;
}

Box bounds_of(std::span<const double> points) {
  std::array least = {points[0], points[1]};
  std::array most = least;
  for (size_t i = 0; i < points.size(); ++i) {
    least.at(i % 2) = std::min(least.at(i % 2), points[i]);
    most.at(i % 2) = std::max(most.at(i % 2), points[i]);
  }
  return Box{}.spanning(least, most);
}

Box outlined(Box box, Outline outline) {
  if (!outline.polygons.empty()) box.outline = std::make_shared<Outline>(std::move(outline));
  return box;
}

Box polygon_box(std::span<const double> points, image::Coverage coverage) {
  Outline outline{.coverage = coverage};
  outline.add_polygon(points);
  return outlined(bounds_of(points), std::move(outline));
}

void drop_outlines(Annotation& own) {
  for (Box& box : own.boxes) box.outline.reset();
}

Box rotated(Box box, double degrees) {
  if (degrees == 0) return box;
  const double cosine = std::cos(degrees * std::numbers::pi / 180);
  const double sine = std::sin(degrees * std::numbers::pi / 180);
  const std::array middle = {box.left + box.width / 2, box.top + box.height / 2};
  Outline upright;
  upright.add_rectangle(box.left, box.top, box.left + box.width, box.top + box.height);
  std::vector<double> points;
  for (const auto& [x, y] : (box.outline ? *box.outline : upright).polygons.front()) {
    points.push_back(middle[0] + cosine * (x - middle[0]) - sine * (y - middle[1]));
    points.push_back(middle[1] + sine * (x - middle[0]) + cosine * (y - middle[1]));
  }
  return box.outline ? polygon_box(points, box.outline->coverage) : bounds_of(points);
}

}  // namespace swav::dataset
