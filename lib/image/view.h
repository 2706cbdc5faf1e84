#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "config/section.h"

namespace swav::image {

// The one square that a model sees of an image outside training.
struct View {
  enum class Kind {
    whole,   // All of the image is stretched to the square.
    center,  // torchvision's Resize and CenterCrop, as in the papers' protocols
    content  // All but a wide, plain background. No model has this view.
  };

  Kind kind = Kind::whole;
  int size = 224;
  int resize = size;  // the short side that the center is cut from; at least `size`

  // A center is the usual 224 of 256, but all of a small picture, which has no margin to spare.
  static View of(Kind kind, int size) {
    return {kind, size, kind != Kind::center || size <= 112 ? size : size * 256 / 224};
  }
  static View whole(int size) { return of(Kind::whole, size); }

  bool is_whole() const { return kind == Kind::whole; }
};

// The size at which a dense head sees a whole image. One of zoom, area, and width with height is
// set.
struct DenseView {
  double zoom = 0;
  double area = 0;
  double width = 0;
  double height = 0;
  int unit = 1;  // Each side is rounded to a multiple of it.

  int in_units(double length) const {
    return static_cast<int>(std::max(std::lround(length / unit), 1L)) * unit;
  }

  // Across and down.
  std::array<double, 2> zooms(int image_width, int image_height) const {
    if (width > 0) return {width / image_width, height / image_height};
    const double both = area > 0 ? std::sqrt(area / image_width / image_height) : zoom;
    return {both, both};
  }
};

inline void read(config::Section data, View::Kind& kind) {
  data.choose("view", kind,
              "What the model sees of an image outside training: all of it, stretched to a square, "
              "or the center crop of the papers' protocols",
              {"whole", "center"});
}

}  // namespace swav::image
