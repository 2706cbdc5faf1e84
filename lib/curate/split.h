#pragma once

#include "eval/extractor.h"

namespace swav::commands {

struct SplitRequest {
  fs::path images;
  fs::path folder;
  double test = 0.2;  // shares of the images
  double val = 0;
  uint64_t seed = 0;
};

// Writes train.csv, and val.csv and test.csv where they have a share. Images that belong together
// are in one of them, and each has about its share of every class. All ranks call it.
void split(const SplitRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands
