#pragma once

#include "dataset/annotations/mask_census.h"
#include "dataset/annotations/masks.h"

namespace swav::dataset {

// Decides once what the values of a whole set of masks stand for. With `options.code`, that is the
// model's, in whichever way these masks spell it. Throws InputError where they are ambiguous.
MaskCode choose_code(const MaskOptions& options, const MaskCensus& census, const MaskFiles& masks,
                     std::vector<std::string>& notes);

// The pixels of each class. Stray values are noted, and whole regions of an unknown one refused.
std::vector<int64_t> count_classes(const MaskCode& code, const MaskCensus& census,
                                   const MaskFiles& masks, std::vector<std::string>& notes);

}  // namespace swav::dataset
