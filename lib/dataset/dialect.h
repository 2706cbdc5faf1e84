#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace swav::dataset {

// How a list of paths is written.
struct Dialect {
  char delimiter = '\n';  // as for split_fields()
  size_t path_column = 0;
  fs::path base;  // of relative paths
  bool has_windows_slashes = false;

  // Spells a path plainly: forward slashes, no leading `./`, and `~` expanded.
  void tidy(std::string& path) const;

  bool finds(const std::string& path) const;
};

// The reading of a list's first `lines` that finds most files; of equals, the plainest. The rest of
// the list then costs no stat.
Dialect best_dialect(const fs::path& file, const std::vector<std::string>& lines);

}  // namespace swav::dataset
