#pragma once

#include <cstdint>
#include <vector>

#include "dataset/annotations/masks/mask_files.h"

namespace swav::dataset {

// The annotations that go into the shards' folder too. A table's columns always do.
struct PackedTargets {
  std::optional<MaskFiles> masks;
  std::optional<ImageSet> boxes;  // the images that have any, with Boxes
};

struct Packed {
  int64_t shards = 0;
  int64_t bytes = 0;
  std::vector<Broken> unreadable;  // packed as empty entries, so every image keeps its place
};

// Copies the images' bytes, in order, into tar shards of about `shard_bytes` in the WebDataset
// layout, and writes their index. `folder` must be new, empty, or left by an unfinished pack.
// `progress` is told how many images are done.
Packed pack(const ImageSet& images, const fs::path& folder, int64_t shard_bytes,
            const Progress& progress = {}, const PackedTargets& targets = {});

}  // namespace swav::dataset
