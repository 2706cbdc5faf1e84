#pragma once

#include <array>
#include <optional>

#include "base/random.h"
#include "image/augment.h"
#include "image/decode.h"
#include "kernels/image/filter.h"

namespace swav::image {

struct Jitter {
  enum class Kind { brightness, contrast, saturation, hue };

  Kind kind = Kind::brightness;
  double amount = 1;  // a factor, or for hue a share of the colour circle
};

// Which part of an image a square crop shows, and which way up.
struct Geometry {
  int left = 0;
  int top = 0;
  kernels::Resampling x;  // of the box at (left, top); x.count == y.count is the crop's size
  kernels::Resampling y;
  bool is_transposed = false;  // afterwards; with a flip, a quarter turn
};

// What changes the pixels' values and moves none, in the order in which it applies.
struct Colour {
  std::array<std::optional<Jitter>, 4> jitters;
  bool is_grey = false;
  std::optional<double> blur_sigma;
};

struct Crop {
  Geometry geometry;
  Colour colour;
};

// SwAV's augmentation: torchvision's RandomResizedCrop, flip, ColorJitter, grey and blur.
Crop draw_crop(const CropGroup& group, int width, int height, Random random);

// torchvision's Resize and CenterCrop.
Crop center_crop(const CenterCrop& view, int width, int height);

// What an image must keep so that no crop it could give is enlarged for the loss.
Detail detail_for(const Views& views);

}  // namespace swav::image
