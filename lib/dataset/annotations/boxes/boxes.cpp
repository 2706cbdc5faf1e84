// Boxes as an image and its crops have them.

#include "dataset/annotations/boxes/boxes.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "base/hash.h"
#include "image/drawing.h"

namespace swav::dataset {
namespace {

constexpr size_t max_boxes_drawn = 256;
using DrawnBoxes = std::array<std::array<float, 5>, max_boxes_drawn>;  // the corners and the label

bool is_centred_in(const Box& box, const Box& frame) {
  const double x = box.left + box.width / 2 - frame.left;
  const double y = box.top + box.height / 2 - frame.top;
  return x > 0 && x < frame.width && y > 0 && y < frame.height;
}

Box scaled(Box box, double across, double down) {
  if (across == 1 && down == 1) return box;
  box.area *= across * down;
  return box.spanning({box.left * across, box.top * down},
                      {(box.left + box.width) * across, (box.top + box.height) * down});
}

// Whether the boxes are of a picture of the stated size, which has been resized since. Else they
// are in the image's own pixels, and that size is only wrong.
bool is_resized(const Annotation& own, double width, double height) {
  if (own.unit == Annotation::Unit::normalised) return true;
  if (own.width <= 0 || own.height <= 0 || (own.width == width && own.height == height))
    return false;
  const auto fit = [&](double max_width, double max_height) {
    return std::ranges::all_of(own.boxes, [&](const Box& box) {
      return box.left + box.width <= 1.02 * max_width + 1 &&
             box.top + box.height <= 1.02 * max_height + 1;
    });
  };
  const bool fit_stated = fit(own.width, own.height);
  const bool fit_image = fit(width, height);
  if (own.boxes.empty() || (fit_image && !fit_stated)) return false;
  const bool has_same_shape =
      std::abs(height - own.height * width / own.width) <= 0.01 * height + 1;
  const bool is_swapped = own.width == height && own.height == width;
  if (has_same_shape || (fit_stated && !fit_image && !is_swapped)) return true;
  throw image::BrokenImage(
      "its size is {} x {}, but its boxes are stated to be for {} x {}, so they may or may not "
      "need scaling; correct the width and height in the box file, or use the original image",
      width, height, own.width, own.height);
}

}  // namespace

Box Box::spanning(std::array<double, 2> one, std::array<double, 2> other) const {
  Box box = *this;
  box.left = std::min(one[0], other[0]);
  box.top = std::min(one[1], other[1]);
  box.width = std::abs(one[0] - other[0]);
  box.height = std::abs(one[1] - other[1]);
  return box;
}

Box Box::clipped(double max_right, double max_bottom) const {
  const auto [x0, y0, x1, y1] = corners();
  if (x0 >= 0 && y0 >= 0 && x1 <= max_right && y1 <= max_bottom) return *this;
  return spanning({std::clamp(x0, 0.0, max_right), std::clamp(y0, 0.0, max_bottom)},
                  {std::clamp(x1, 0.0, max_right), std::clamp(y1, 0.0, max_bottom)});
}

double Box::intersection(const Box& other) const {
  const double across =
      std::min(left + width, other.left + other.width) - std::max(left, other.left);
  const double down = std::min(top + height, other.top + other.height) - std::max(top, other.top);
  return across > 0 && down > 0 ? across * down : 0;
}

double Box::iou(const Box& other) const {
  const double shared = intersection(other);
  return shared > 0 ? shared / (width * height + other.width * other.height - shared) : 0;
}

Placement Placement::of(const Annotation& own, const image::Decoded& decoded) {
  const auto [window, width, height] =
      decoded.tile.value_or(image::Tile{{}, decoded.full_width, decoded.full_height});
  // No format says whether it means the stored picture or the upright one, but its size may.
  if (decoded.orientation >= 5 && width != height && own.width == height && own.height == width)
    return {width, height, decoded.orientation};
  if (!is_resized(own, width, height)) return {width, height};
  return {
      .width = width, .height = height, .across = width / own.width, .down = height / own.height};
}

std::array<double, 2> Placement::operator()(std::array<double, 2> point) const {
  if (orientation == 1) return {point[0] * across, point[1] * down};
  const auto [stored_width, stored_height] = std::pair(height, width);
  return image::upright_point(point, stored_width, stored_height, orientation);
}

std::vector<Box> Boxes::placed(int64_t entry, const image::Decoded& decoded) const {
  const Annotation& own = annotations->at(entry);
  const Placement place = Placement::of(own, decoded);
  const image::Window window = decoded.tile.value_or(image::Tile{}).window;
  std::vector<Box> boxes;
  for (Box box : own.boxes) {
    const auto [x0, y0, x1, y1] = box.corners();
    box = place.orientation == 1 ? scaled(box, place.across, place.down)
                                 : box.spanning(place({x0, y0}), place({x1, y1}));
    box = box.clipped(place.width, place.height);
    if (box.area < 0) box.area = box.width * box.height;
    box.left -= window.left;
    box.top -= window.top;
    if (box.width > 0 && box.height > 0) boxes.push_back(box);
  }
  return boxes;
}

std::vector<Box> Boxes::in_image(int64_t entry, const image::Decoded& decoded) const {
  std::vector<Box> boxes = placed(entry, decoded);
  if (!decoded.tile) return boxes;
  for (Box& box : boxes) box = box.clipped(decoded.full_width, decoded.full_height);
  std::erase_if(boxes, [](const Box& box) { return box.width * box.height == 0; });
  return boxes;
}

std::vector<Box> Boxes::around_crop(int64_t entry, const image::Decoded& decoded,
                                    const image::Geometry& geometry) const {
  std::vector<Box> boxes = placed(entry, decoded);
  for (Box& box : boxes) {
    const auto [x0, y0, x1, y1] =
        scaled(box, 1.0 / decoded.reduction, 1.0 / decoded.reduction).corners();
    box = scaled(box.spanning(geometry.to_crop({x0, y0}), geometry.to_crop({x1, y1})),
                 1.0 / geometry.x.count, 1.0 / geometry.y.count);
  }
  return boxes;
}

std::vector<Box> Boxes::in_crop(int64_t entry, const image::Decoded& decoded,
                                const image::Geometry& geometry) const {
  std::vector<Box> kept;
  for (const Box& box : around_crop(entry, decoded, geometry)) {
    if (!box.is_crowd && is_centred_in(box, {0, 0, 1, 1})) kept.push_back(box.clipped(1, 1));
  }
  return kept;
}

std::vector<int> Boxes::classes_in(int64_t entry, const std::optional<image::Tile>& tile) const {
  std::set<int> found;
  for (const Box& box : tile ? in_image(entry, {.full_width = tile->window.width,
                                                .full_height = tile->window.height,
                                                .tile = tile})
                             : annotations->at(entry).boxes) {
    if (!box.is_crowd) found.insert(box.label);
  }
  return {found.begin(), found.end()};
}

std::optional<std::array<double, 2>> Boxes::point_on(int label, int64_t entry,
                                                     const image::Decoded& decoded,
                                                     Random& random) const {
  std::vector<Box> boxes = in_image(entry, decoded);
  std::erase_if(boxes, [&](const Box& box) { return box.is_crowd || box.label != label; });
  if (boxes.empty()) return std::nullopt;
  const Box& box = boxes[random.below(std::ssize(boxes))];
  // Crops around its middle would never show the ends of a long one.
  const double x = random.uniform(box.left, box.left + box.width);
  const double y = random.uniform(box.top, box.top + box.height);
  return std::array{x / decoded.reduction, y / decoded.reduction};
}

// Liu et al.'s crops, as in NVIDIA's MLPerf entry.
std::optional<image::Window> Boxes::choose_window(int64_t entry, const image::Decoded& decoded,
                                                  Random& random) const {
  if (!crops_as_ssd) return std::nullopt;
  std::vector<Box> boxes = in_image(entry, decoded);
  std::erase_if(boxes, [](const Box& box) { return box.is_crowd; });
  constexpr std::array min_overlaps = {-1.0, 0.1, 0.3, 0.5, 0.7, 0.9};
  const auto [width, height] = std::pair(decoded.image.width, decoded.image.height);
  for (size_t mode = 0; (mode = random.below(min_overlaps.size() + 1)) < min_overlaps.size();) {
    const double across = random.uniform(0.3, 1);
    const double down = random.uniform(0.3, 1);
    if (across > 2 * down || down > 2 * across) continue;
    image::Window window{0, 0, std::max<int>(std::lround(across * width), 1),
                         std::max<int>(std::lround(down * height), 1)};
    window.left = static_cast<int>(random.below(width - window.width + 1));
    window.top = static_cast<int>(random.below(height - window.height + 1));
    const Box frame =
        scaled({1.0 * window.left, 1.0 * window.top, 1.0 * window.width, 1.0 * window.height},
               decoded.reduction, decoded.reduction);
    if (std::ranges::all_of(
            boxes, [&](const Box& box) { return box.iou(frame) > min_overlaps.at(mode); }) &&
        std::ranges::any_of(boxes, [&](const Box& box) { return is_centred_in(box, frame); }))
      return window;
  }
  return image::Window{0, 0, width, height};
}

int64_t Boxes::bytes(int /*width*/, int /*height*/) const { return sizeof(DrawnBoxes); }

void Boxes::write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
                  uint8_t* out) const {
  const std::vector<Box> boxes = in_crop(entry, decoded, geometry);
  DrawnBoxes rows{};
  for (size_t i = 0; i < std::min(boxes.size(), rows.size()); ++i) {
    std::ranges::copy(boxes[i].corners(), rows.at(i).begin());
    rows.at(i)[4] = static_cast<float>(boxes[i].label);
  }
  std::memcpy(out, rows.data(), sizeof rows);
}

void Boxes::draw(const uint8_t* written, image::Image& crop) const {
  DrawnBoxes rows;
  std::memcpy(rows.data(), written, sizeof rows);
  const double width = crop.width;
  const double height = crop.height;
  std::vector<image::DrawnBox> boxes;
  for (const auto& [x0, y0, x1, y1, label] : rows)
    boxes.push_back({{x0 * width, y0 * height, x1 * width, y1 * height}, static_cast<int>(label)});
  image::draw_boxes(crop, boxes);
}

uint64_t Boxes::fingerprint() const {
  Hasher hasher;
  for (const Annotation& own : *annotations) {
    for (const Box& box : own.boxes) {
      const std::array<double, 6> numbers = {
          box.left,   box.top,         box.width,
          box.height, 1.0 * box.label, 2.0 * box.is_crowd + box.is_difficult};
      hasher.add({reinterpret_cast<const char*>(numbers.data()), sizeof numbers});
    }
    hasher.add(";");
  }
  return hasher.value();
}

}  // namespace swav::dataset
