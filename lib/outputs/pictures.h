#pragma once

#include <cstdint>

#include "dataset/image_set.h"
#include "image/crops/augment.h"
#include "loader/sampler.h"

namespace swav::commands {

// An image with its aspect ratio kept, with no side over `side` pixels. Throws BrokenImage.
image::Image thumbnail(const dataset::ImageSet& images, int64_t image, int side);

// A line for each of `rows`: the whole image, then the crops that training makes of it there. Small
// crops are magnified, all by one integer factor.
image::Image crop_sheet(const dataset::ImageSet& images, const image::AugmentOptions& augment,
                        uint64_t seed, const loader::Rows& rows);

}  // namespace swav::commands
