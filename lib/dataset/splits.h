#pragma once

#include "dataset/image_set.h"

// Folders that are named after the splits of a data set.
namespace swav::dataset {

// As `train`, `val2017` and `test_public` are.
bool is_split_name(const std::string& folder);

// Throws InputError if `images` are from a folder that holds a training split and others, as the
// root of a data set does. A model that learned from all of them could not be scored.
void require_one_split(const ImageSet& images);

}  // namespace swav::dataset
