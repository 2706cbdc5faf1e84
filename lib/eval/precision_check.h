#pragma once

#include "eval/extractor.h"

namespace swav::eval {

// Whether bfloat16 gives a sample of these images the features that float32 does. It is false for
// a set so small that the check would take longer than it saves. All ranks call it, and agree.
bool keeps_features_in_bfloat16(const Extractor& extractor, const dataset::ImageSet& images);

}  // namespace swav::eval
