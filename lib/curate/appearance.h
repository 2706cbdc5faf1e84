#pragma once

#include "eval/extractor.h"

namespace swav::commands {

// Pixel statistics, which need no model. A backbone is trained to ignore much of this, and one that
// has seen a single kind of image puts any other among those.
struct Appearance {
  std::vector<int64_t> images;  // the readable ones
  at::Tensor patterns;          // int8 [images, 256]: brightness at 16 x 16, over its contrast
  at::Tensor contrasts;         // float32 [images]: its standard deviation, in levels of 255
  at::Tensor statistics;  // float32 [images, 18]: the mean colour, then the detail at five scales

  // All ranks call it, and rank 0 gets the result, on the CPU.
  Appearance(eval::Extractor extractor, const dataset::ImageSet& set);
};

// An appearance is of an object without its plain background. This says whether two images have
// theirs in the same place and at the same size.
bool have_same_layout(const dataset::ImageSet& set, int64_t one, int64_t other);

// The correlation of two images' fine detail, at up to 256 pixels. 0 if either has broken.
double detail_correlation(const dataset::ImageSet& set, int64_t one, int64_t other);

}  // namespace swav::commands
