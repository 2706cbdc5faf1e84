#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace swav {

// The one in SWAV_FEATURES.
fs::path feature_cache_folder();

// What a model's file must not tell, such as where its training images are, is noted in the feature
// cache. Notes are small and never expire, since a test score could be too high without them.
class CacheNote {
 public:
  CacheNote(std::string_view kind, uint64_t key);

  // Both throw Error if they cannot.
  std::string read() const { return read_file(path_); }
  void write(std::string_view text) const;

 private:
  fs::path path_;
};

}  // namespace swav
