#pragma once

#include "dataset/image_set.h"

namespace swav::dataset {

// The mask of each image, in a folder or in shards.
struct MaskFiles {
  ImageSet files;
  std::vector<int64_t> of_image;  // in `files`, or -1
  std::vector<std::string> notes;

  // In `folder`, or else beside the images. Throws NothingPairs if there are none, or InputError.
  static MaskFiles find(const ImageSet& images, const std::optional<fs::path>& folder);

  // The same for files that are not taken apart into slices.
  static MaskFiles find_whole(const ImageSet& images, const std::optional<fs::path>& folder);

  static bool are_beside(const ImageSet& images);
};

// Whether a folder has one of the usual names for masks.
bool names_masks(std::string_view folder);

}  // namespace swav::dataset
