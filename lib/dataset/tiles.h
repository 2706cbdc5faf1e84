#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "image/raster.h"

namespace swav::dataset {

struct Tile {
  int64_t entry;
  image::Window window;  // empty for a whole image
};

// An image in a format that can only be decoded whole, as one or the other.
struct Scene {
  image::Decoded picture;
  image::Raster raster;
};

struct Tiles {
  std::vector<Tile> all;

  // The scenes that were decoded last, for all threads.
  mutable std::mutex mutex;
  mutable std::deque<std::pair<int64_t, std::shared_ptr<const Scene>>> recent;
};

}  // namespace swav::dataset
