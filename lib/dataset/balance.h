#pragma once

#include <cstdint>

#include "dataset/image_set.h"

namespace swav::dataset {

// About `share` of a labelled set: equally many images of each class, at least one, or all that a
// class has. With one seed, a smaller share is part of a larger one. A share of 1 is the whole set.
ImageSet balanced_share(const ImageSet& images, double share, uint64_t seed);

}  // namespace swav::dataset
