#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dataset/listing.h"

namespace swav::dataset {

// Finds the images of a table that leaves out their folder or their extension, as Kaggle's do, or
// has them where they were on another machine, as Label Studio's do. It
// looks in the table's folder and two levels below.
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

}  // namespace swav::dataset
