#pragma once

#include <cstdint>
#include <vector>

#include "image/augment.h"

namespace swav::loader {

// Consecutive crops of one size. They fill one uint8 RGB block [images, crops, size, size, 3].
struct Run {
  int size = 0;
  int first_crop = 0;
  int crops = 0;
  int64_t offset = 0;  // bytes from the start of the slot, a multiple of 64

  int64_t crop_bytes() const { return int64_t{size} * size * 3; }
};

// Where a batch lies in a slot. A short batch has the same offsets, and fills the first rows.
struct Layout {
  Layout(const image::Views& views, int64_t max_images);

  std::vector<Run> runs;
  int64_t images;     // at most, in a batch
  int64_t bytes = 0;  // of a slot, a multiple of 64
};

}  // namespace swav::loader
