#pragma once

#include <cstdint>

#include "base/files.h"

namespace swav::dataset {

struct ShapeSet {
  int64_t train = 6000;  // images
  int64_t test = 1000;
  int size = 32;  // pixels a side
  uint64_t seed = 0;
};

// Writes the demo's images as folder/{train,test}/CLASS/N.png: eight shapes in random colour, size,
// position and rotation. Writing them again gives the same files.
void write_shapes(const fs::path& folder, const ShapeSet& set = {});

}  // namespace swav::dataset
