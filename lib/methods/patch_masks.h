#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/random.h"

namespace swav::methods {

// Which of a grid's patches are masked, row by row: `count` of them, in rectangles as in BEiT, and
// singly where no more rectangles fit.
std::vector<bool> draw_patch_mask(int64_t rows, int64_t columns, int64_t count, Random& random);

// iBOT's masks for one step, which depend on the seed, the step and an image's position in the
// global batch alone.
struct PatchMasks {
  uint64_t seed;
  int64_t step;
  int64_t batch_size;
  int64_t crops;  // of an image
  int64_t rows;
  int64_t columns;
  std::array<double, 2> ratio;  // the least and the largest share of a crop's patches

  // A mask for each crop of the image at `position`. Half of them, rounded up, have at least one
  // patch, and the others are empty. Each image's ratio is from its own slice of the range.
  std::vector<std::vector<bool>> of(int64_t position) const;
};

}  // namespace swav::methods
