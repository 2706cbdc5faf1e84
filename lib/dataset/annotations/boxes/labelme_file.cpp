// labelme's JSON, which is one to an image.

#include <cmath>

#include <nlohmann/json.hpp>
#include <openssl/evp.h>

#include "base/unicode.h"
#include "dataset/annotations/boxes/box_formats.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"
#include "image/raster.h"

namespace swav::dataset {
namespace {

constexpr uint64_t max_labelme_bytes = 256 << 20;  // It may hold the image too.
constexpr int max_labelme_depth = 8;

// From a PNG in base64, whose first pixel lies at that place. It is empty if that is damaged.
Outline outline_of_mask(const std::string& text, double left, double top) try {
  std::string png(text.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<uint8_t*>(png.data()),
                  reinterpret_cast<const uint8_t*>(text.data()), static_cast<int>(text.size()));
  image::Raster mask;
  image::decode_raster(png, mask);
  RunLengths runs{{0}, std::round(left), std::round(top), 1.0 * mask.width, 1.0 * mask.height};
  for (size_t at = 0; at < mask.values.size(); at += mask.bands) {
    const bool is_inside = runs.counts.size() % 2 == 0;
    if ((mask.values[at] != 0) != is_inside) runs.counts.push_back(0);
    ++runs.counts.back();
  }
  return runs.outline();
} catch (const image::BrokenImage&) {
  return {};
}

Box labelme_box(const nlohmann::json& shape, const fs::path& file) {
  std::vector<double> points;
  for (const nlohmann::json& point : shape.at("points")) {
    for (const size_t axis : {0, 1})
      points.push_back(std::clamp(point.at(axis).get<double>(), -1e9, 1e9));
  }
  const auto type = shape.find("shape_type");
  const std::string kind =
      type == shape.end() || type->is_null() ? "polygon" : type->get<std::string>();
  Outline outline{.coverage = image::Coverage::with_edge};
  if (kind == "circle" && points.size() == 4) {
    const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
    outline.add_ellipse(points[0], points[1], radius, radius);
    return outlined({points[0] - radius, points[1] - radius, 2 * radius, 2 * radius}, outline);
  }
  if (kind == "rectangle" && points.size() == 4) {
    outline.add_rectangle(points[0], points[1], points[2], points[3]);
    return outlined(bounds_of(points), outline);
  }
  if (kind == "mask" && points.size() >= 4) {
    Box box = bounds_of(points);
    const auto mask = shape.find("mask");
    if (mask == shape.end() || !mask->is_string()) return box;
    return outlined(box, outline_of_mask(mask->get<std::string>(), box.left, box.top));
  }
  const bool has_area = is_one_of(kind, {"rectangle", "polygon", "rotation", "oriented_rectangle"});
  if (has_area && points.size() >= 4) return polygon_box(points, outline.coverage);
  throw InputError(
      "{}: a shape of the type `{}` gives no box; turn it into a rectangle or a polygon, or remove "
      "it",
      file.string(), excerpt(kind));
}

}  // namespace

Annotation read_labelme(const fs::path& file, ClassNames& classes) try {
  const auto is_shallow = [](int depth, auto, auto&) { return depth < max_labelme_depth; };
  const auto all = nlohmann::json::parse(storage::read_text(file, max_labelme_bytes), is_shallow);
  const auto side = [&](const char* key) {
    return all.contains(key) ? coordinate_of(all.at(key).dump()).value_or(0) : 0;
  };
  Annotation own{.width = side("imageWidth"), .height = side("imageHeight")};
  for (const nlohmann::json& shape : all.at("shapes")) {
    const auto name = shape.at("label").get<std::string>();
    own.boxes.push_back(labelme_box(shape, file));
    own.boxes.back().label = classes.number_of(name);
  }
  return own;
} catch (const nlohmann::json::exception& error) {
  throw InputError("{} is not labelme's JSON ({}); correct or remove it", file.string(),
                   excerpt(error.what()));
}

}  // namespace swav::dataset
