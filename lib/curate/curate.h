#pragma once

#include "eval/extractor.h"

namespace swav::commands {

constexpr int64_t most_selected = 20'000;

struct CurateRequest {
  fs::path images;
  fs::path folder;
  int64_t select = 0;
  uint64_t seed = 0;
  std::optional<fs::path> against;
  std::optional<fs::path> labelled;
};

// Writes duplicates.csv, outliers.csv, gallery.html and the files that the options ask for. All
// ranks call it.
void curate(const CurateRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands
