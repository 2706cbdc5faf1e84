#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "dataset/listing.h"
#include "dataset/tables/csv.h"

namespace swav::dataset {

// Finds the images of a table that leaves out their folder or their extension, as Kaggle's do, or
// has them where they were on another machine, as Label Studio's do. It looks in the table's folder
// and two levels below.
class Finder {
 public:
  explicit Finder(const fs::path& table);

  // Keeps to the folders that suit the table best, of those that hold many of `entries`: for
  // train.csv, train/ before test/, and images/ before masks/.
  void choose_folders(const std::vector<std::string>& entries);

  // The images that an entry may stand for, relative to the table's folder.
  std::vector<std::string> find(std::string_view written) const;

 private:
  void add_folder(const fs::path& folder, const std::string& prefix, int levels);
  bool has(std::string_view entry) const;
  std::string local_end(std::string_view entry) const;
  int rank_of(std::string_view name, std::string_view entry) const;

  std::string table_name_;
  NameList names_;
  std::set<std::string, std::less<>> folders_;      // their last parts
  std::vector<std::pair<uint64_t, int64_t>> keys_;  // sorted: the hash of a name's end, its index
  int chosen_rank_ = -1;
};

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

// Whether it ends as ImageSet::position() does.
bool names_tile(const std::string& path);

}  // namespace swav::dataset
