#pragma once

#include <memory>
#include <string>
#include <vector>

#include "dataset/sources/finder.h"
#include "dataset/tables/csv.h"

namespace swav::dataset {

// How a table writes its paths.
struct Dialect {
  char delimiter = whole_line;
  std::vector<size_t> path_columns;
  fs::path base;  // of relative paths
  bool has_windows_slashes = false;
  bool lists_shards = false;
  std::shared_ptr<const Finder> finder;  // if no path leads to a file by itself

  // Spells a path plainly: forward slashes and no leading `./`. One that is not found as written
  // may be in the home folder, or differ from its file in Unicode form or by csv_field()'s guards.
  void tidy(std::string& path) const;

  bool finds(const std::string& path) const;
};

// The reading of a table's first `lines` that finds most files; of equals, the plainest. A row has
// one path, or two.
Dialect best_dialect(const fs::path& file, const std::vector<std::string>& lines, size_t paths);

// Whether a column's title says that it only counts the rows, as data frames write one.
bool is_index_title(std::string_view title);

}  // namespace swav::dataset
