#pragma once

#include <array>
#include <optional>

#include "base/random.h"
#include "image/crops/augment.h"
#include "image/decode.h"
#include "kernels/image/filter.h"

namespace swav::image {

struct Jitter {
  enum class Kind { brightness, contrast, saturation, hue };

  Kind kind = Kind::brightness;
  double amount = 1;  // a factor, or for hue a fraction of the colour circle
};

// Which part of an image a crop shows, and which way up.
struct Geometry {
  int left = 0;
  int top = 0;
  kernels::Resampling x;  // of the box at (left, top); the counts are the crop's size
  kernels::Resampling y;
  bool is_transposed = false;  // afterwards; with a flip, a rotation by 90 degrees

  // Between the image's coordinates and the crop's, in which a pixel's middle is at a half.
  std::array<double, 2> to_crop(std::array<double, 2> point) const;
  std::array<double, 2> to_image(std::array<double, 2> point) const;
};

// A window at another size.
Geometry stretch(const Window& window, int width, int height);

// For an image of bands, whose changes are drawn band by band as it is rendered.
struct BandChanges {
  Distortion amounts;
  Random random;
};

// What changes the pixels' values and moves none, in the order in which it applies.
struct Colour {
  std::array<std::optional<Jitter>, 4> jitters;
  bool is_grey = false;
  std::optional<double> blur_sigma;
  bool is_solarized = false;
  std::optional<BandChanges> bands;
};

struct Crop {
  Geometry geometry;
  Colour colour;
};

// SwAV's augmentation: torchvision's RandomResizedCrop, flip, ColorJitter, grey and blur.
// A task may have chosen the window itself.
Crop draw_crop(const CropGroup& group, int width, int height, Random random,
               std::optional<Window> window = {});

// A window of a size that draw_crop() might choose, with `point` somewhere away from its edges.
Window draw_window_around(const CropGroup& group, int width, int height,
                          std::array<double, 2> point, Random& random);

// The box around what stands out from a plain background, if that is a small part of the image.
// Otherwise all of the image.
Window content_of(const Image& image);

Crop crop_for(const View& view, const Image& image);

// The resolution at which no crop is upsampled because the image was decoded smaller.
Detail detail_for(const Views& views);

}  // namespace swav::image
