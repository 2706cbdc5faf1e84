#pragma once

#include <string_view>

#include "image/polygon.h"

namespace swav::dataset {

// An object's shape, in the units of its box. It has the pixels of any of the polygons.
struct Outline {
  std::vector<image::Polygon> polygons;
  image::Coverage coverage = image::Coverage::centres;

  // Of x, y, x, y and so on. One with fewer than three corners is left out.
  void add_polygon(std::span<const double> points);
  void add_rectangle(double left, double top, double right, double bottom);
  void add_ellipse(double centre_x, double centre_y, double radius_x, double radius_y);
};

// A mask as the lengths of its runs, which are outside and inside the object by turns.
struct RunLengths {
  std::vector<double> counts;
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
  bool goes_down_columns = false;  // or else along rows

  // From COCO's compressed `counts`. It is empty if they are damaged.
  static std::vector<double> unpack(std::string_view text);

  // As rectangles. It is empty unless the runs fill the mask exactly.
  Outline outline() const;
};

}  // namespace swav::dataset
