#pragma once

#include <string>

#include "eval/extractor.h"

namespace swav::commands {

struct SearchRequest {
  fs::path images;
  fs::path like;
  int64_t count = 10;
  bool json = false;
  std::optional<fs::path> page;
};

// The images whose features have the highest cosine with those of `like`, as lines or as JSON. All
// ranks call it, and rank 0 gets the text.
std::string search(const SearchRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands
