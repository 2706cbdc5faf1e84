#pragma once

#include "dataset/listing.h"

namespace swav::dataset {

// Many data sets keep their masks among the images, in a folder such as `ground_truth` or in files
// such as `001_mask.png`. This takes them out of a listing of loose files, with a note. Names only
// raise the suspicion; a sample of the pixels decides.
void leave_out_masks(Listing& listing);

}  // namespace swav::dataset
