#pragma once

#include "eval/extractor.h"

namespace swav::tools {

// Writes predictions.csv and predictions.html into `folder`. All ranks call it.
void predict(const eval::Extractor& extractor, const fs::path& source, const fs::path& folder);

}  // namespace swav::tools
