#pragma once

#include <span>

#include "eval/dense.h"

namespace swav::commands {

// The masks of a NIfTI volume's slices, which are joined into a volume with its geometry.
struct VolumeMask {
  std::string name;  // by its path from the output folder
  int64_t first;     // the image of its first slice
  int slices;
};

// One for each NIfTI file whose slices are all among the images, if the head writes masks.
std::vector<VolumeMask> plan_volume_masks(const dataset::ImageSet& images,
                                          const eval::DenseHead& head,
                                          std::span<const eval::OutputPaths> paths);

// From the slices' masks, which must have been written.
void write_volume_mask(const VolumeMask& mask, const dataset::ImageSet& images,
                       std::span<const eval::OutputPaths> paths);

}  // namespace swav::commands
