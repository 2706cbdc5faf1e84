#pragma once

#include <array>
#include <variant>
#include <vector>

#include "config/section.h"
#include "image/view.h"

namespace swav::image {

// How crops are cut and distorted. flip, vertical_flip, turn, jitter, grayscale, blur and
// solarize are probabilities.
struct Distortion {
  std::array<double, 2> ratio = {0.75, 1.3333};
  double flip = 0.5;
  double vertical_flip = 0;
  double turn = 0;
  double jitter = 0.8;
  double jitter_strength = 1;  // multiplies the next four
  double brightness = 0.8;
  double contrast = 0.8;
  double saturation = 0.8;
  double hue = 0.2;
  double grayscale = 0.2;
  double blur = 0.5;
  double solarize = 0;
  double band_gain = 0;
  double band_offset = 0;
  double band_drop = 0;
  double noise = 0;
};

struct CropGroup {
  int size = 224;
  int count = 1;
  std::array<double, 2> scale = {0.08, 1};  // fractions of the image's area
  Distortion distortion;
  int width = 0;  // if it is not `size`
  // Whether the ratio is relative to the image's own. With `auto` and reaches_ends, it is stretched
  // just enough for a crop to cover a long image.
  config::Auto<bool> is_stretched;
  bool reaches_ends = false;  // Or else a crop that fits nowhere is the middle, as in torchvision.

  int columns() const { return width > 0 ? width : size; }
};

// The `augment` section. After read(), each group holds the section's keys with its own on top.
struct AugmentOptions {
  std::vector<CropGroup> crops = {{.size = 224, .count = 2, .scale = {0.14, 1}},
                                  {.size = 96, .count = 6, .scale = {0.05, 0.14}}};
  std::array<double, 3> mean = {0.485, 0.456, 0.406};
  std::array<double, 3> std = {0.228, 0.224, 0.225};

  int crop_count() const;
  int largest_size() const;
};

// What a loader makes of each image.
using Views = std::variant<std::vector<CropGroup>, View>;

// Without `is_rgb`, the defaults keep absolute levels.
void read(config::Section section, AugmentOptions& options, bool is_rgb = true);

}  // namespace swav::image
