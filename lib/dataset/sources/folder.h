#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dataset/listing.h"

namespace swav::dataset {

// Whether a file or folder is of the kind that systems and editors leave among the user's own.
bool is_junk(std::string_view name, bool is_folder);

// Decides which files of a folder or a shard are images, and accounts for the rest.
class FileFilter {
 public:
  explicit FileFilter(bool takes_arrays = false) : takes_arrays_(takes_arrays) {}

  // Beside pictures, .npy files are mostly features or labels, so they are images only where
  // nothing else is.
  bool has_left_out_arrays() const { return arrays_.count() > 0; }

  // Calls `first_bytes` only if the name does not settle it, which keeps listing quick.
  bool admit(std::string_view name, const std::function<std::string()>& first_bytes);

  // A link in a tar file, which is left out.
  void add_link(std::string_view name) { links_.add(name); }

  // Those are for the caller to read or to account for.
  const std::vector<std::string>& tars() const { return tars_; }

  std::vector<std::string> notes() const;

 private:
  std::map<std::string_view, NameSample> unreadable_;  // by format
  std::map<std::string_view, NameSample> compressed_;  // by compressor
  std::vector<std::string> tars_;
  bool takes_arrays_;
  NameSample arrays_;
  NameSample others_;
  NameSample links_;
};

struct Contents {
  Listing images;
  std::vector<std::string> tars;  // by name or by content
};

// Throws InputError if the folder cannot be read.
Contents list_folder(const fs::path& folder);

// The same for some of the files and folders below `base`, in the order given.
Contents list_entries(const fs::path& base, const std::vector<std::string>& names);

}  // namespace swav::dataset
