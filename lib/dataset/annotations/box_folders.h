#pragma once

#include "dataset/annotations/boxes.h"
#include "dataset/annotations/pairing.h"

// Box files that are one to an image: VOC's, YOLO's and labelme's.
namespace swav::dataset {

// Those below `folder`, the commonest format first.
std::vector<std::string> box_files_below(const fs::path& folder);

// Fills `listed` with each image's place among the result's, or -1. Throws InputError.
Annotations read_box_folders(const ImageSet& images, const std::vector<Place>& places,
                             std::vector<int64_t>& listed);

}  // namespace swav::dataset
