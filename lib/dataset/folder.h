#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/listing.h"

namespace swav::dataset {

// A count of names that keeps the first few to show.
class Examples {
 public:
  void add(std::string_view name);
  int64_t count() const { return count_; }
  std::string text() const;  // a.heic, b.heic, c.heic and 12 more

 private:
  int64_t count_ = 0;
  std::string first_;
};

// Whether a file or folder is of the kind that systems and editors leave among the user's own.
bool is_litter(std::string_view name, bool is_folder);

// Decides which files of a folder or a shard are images, and accounts for the rest.
class Census {
 public:
  // Calls `first_bytes` only if the name does not settle it, which keeps listing quick.
  bool admit(std::string_view name, const std::function<std::string()>& first_bytes);

  // A link in a tar file, which is left out.
  void add_link(std::string_view name) { links_.add(name); }

  std::vector<std::string> notes() const;

 private:
  std::map<std::string_view, Examples> unreadable_;  // by format
  Examples others_;
  Examples links_;
};

// Throws InputError if it cannot be read.
Listing list_folder(const fs::path& folder);

}  // namespace swav::dataset
