#include "tasks/detection/default_boxes.h"

#include <algorithm>
#include <cmath>

#include "tasks/detection/suppression.h"

namespace swav::tasks {
namespace {

using dataset::Box;

constexpr double positive_overlap = 0.5;
constexpr double least_score = 0.05;

}  // namespace

DefaultBoxes::DefaultBoxes(const std::vector<BoxMap>& maps) {
  for (const BoxMap& map : maps) {
    const double between = std::sqrt(map.size * map.next_size);
    std::vector<std::array<double, 2>> shapes = {{map.size, map.size}, {between, between}};
    for (int64_t ratio = 2; ratio <= map.most_ratio; ++ratio) {
      const double root = std::sqrt(ratio);
      shapes.insert(shapes.end(),
                    {{map.size * root, map.size / root}, {map.size / root, map.size * root}});
    }
    const auto share = [](double value) { return static_cast<float>(std::min(value, 1.0)); };
    for (const auto& [width, height] : shapes) {
      for (int64_t row = 0; row < map.side; ++row) {
        for (int64_t column = 0; column < map.side; ++column)
          middles_.push_back({share((column + 0.5) * map.step), share((row + 0.5) * map.step),
                              share(width), share(height)});
      }
    }
  }
  for (const auto& [x, y, width, height] : middles_)
    boxes_.push_back({x - width / 2.0, y - height / 2.0, width, height});
}

void DefaultBoxes::encode(std::span<const Box> objects, float* out) const {
  const int64_t count = size();
  std::vector<double> overlaps(count, positive_overlap);
  std::vector<int64_t> owners(count, -1);
  std::vector<int64_t> claims(objects.size());
  for (int64_t object = 0; object < std::ssize(objects); ++object) {
    double best = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double overlap = objects[object].iou(boxes_[i]);
      if (overlap > best) std::tie(best, claims[object]) = std::pair(overlap, i);
      if (overlap > overlaps[i]) std::tie(overlaps[i], owners[i]) = std::pair(overlap, object);
    }
  }
  for (int64_t object = 0; object < std::ssize(objects); ++object) owners[claims[object]] = object;
  std::fill_n(out, coded_values * count, 0);
  for (int64_t i = 0; i < count; ++i) {
    if (owners[i] < 0) continue;
    const Box& object = objects[owners[i]];
    const auto [x, y, width, height] = middles_[i];
    const std::array<double, coded_values> coded = {
        10 * (object.left + object.width / 2 - x) / width,
        10 * (object.top + object.height / 2 - y) / height, 5 * std::log(object.width / width),
        5 * std::log(object.height / height), object.label + 1.0};
    for (int value = 0; value < coded_values; ++value)
      out[value * count + i] = static_cast<float>(coded.at(value));
  }
}

std::vector<eval::Detection> DefaultBoxes::decode(const float* offsets, const float* probabilities,
                                                  int classes) const {
  const int64_t count = size();
  std::vector<eval::Detection> kept;
  for (int label = 0; label < classes; ++label) {
    std::vector<eval::Detection> found;
    for (int64_t i = 0; i < count; ++i) {
      const double score = probabilities[(label + 1) * count + i];
      if (score <= least_score) continue;
      const auto [x, y, width, height] = middles_[i];
      const auto grown = [&](double length, int64_t value) {
        return length * std::exp(std::min(offsets[value * count + i] / 5.0, 20.0));
      };
      Box box{0, 0, grown(width, 2), grown(height, 3), label};
      box.left = x + offsets[i] / 10.0 * width - box.width / 2;
      box.top = y + offsets[count + i] / 10.0 * height - box.height / 2;
      found.push_back({box, score});
    }
    keep_best(found);
    suppress_overlaps(found);
    kept.insert(kept.end(), found.begin(), found.end());
  }
  keep_best(kept);
  return kept;
}

}  // namespace swav::tasks
