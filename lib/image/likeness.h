#pragma once

#include <memory>

#include "image/image.h"

namespace swav::image {

// What it takes to recognise an RGB image after it has been mirrored, rotated, cropped, padded,
// resized or recoloured.
class Likeness {
 public:
  static constexpr int side = 224;  // It uses about this many pixels squared.

  explicit Likeness(const Image& image);

  // Whether the two can be aligned so that their fine detail agrees everywhere. Never for tiny
  // images or plain shapes, which could agree by chance. Any thread may call it.
  bool is_copy_of(const Likeness& other) const;

  struct Side;

 private:
  std::shared_ptr<const Side> plain_;
  std::shared_ptr<const Side> mirrored_;
};

}  // namespace swav::image
