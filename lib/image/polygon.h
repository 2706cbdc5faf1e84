#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace swav::image {

// Corners as x and y. The first pixel reaches from 0 to 1.
using Polygon = std::vector<std::array<float, 2>>;

// Annotation tools differ in which pixels a polygon has.
enum class Coverage {
  centres,    // those whose centres lie inside it, as in COCO and CVAT
  with_edge,  // also those along its edge, as in labelme and YOLO
};

// Sets them to `value` in an image of one channel. Returns false if there are none.
bool fill_polygon(std::span<uint8_t> pixels, int width, const Polygon& polygon, Coverage coverage,
                  uint8_t value);

}  // namespace swav::image
