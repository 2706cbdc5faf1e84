#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"

namespace swav {

// The user's folder for what can be made again: `variable` if it is set, or else that folder of
// ~/.cache/swav-train.
fs::path cache_folder_for(const char* variable, std::string_view name);

// Files that all processes of a user share, within a limit on their total size. Those that were
// used longest ago make room. Any thread may call it. It removes only what it has written, and
// where it cannot write, it keeps nothing.
class DiskCache {
 public:
  DiskCache(fs::path folder, uint64_t limit);

  // The one in SWAV_DATA_CACHE, of SWAV_DATA_CACHE_GB. Throws InputError if that is no fit number.
  static const DiskCache& of_data();

  uint64_t limit() const { return limit_; }

  // Up to `count` bytes from `offset` on, or nothing if the entry is not there whole.
  std::optional<std::string> read(uint64_t key, uint64_t offset = 0,
                                  uint64_t count = UINT64_MAX) const;
  void write(uint64_t key, std::string_view bytes) const;

  // Waits until no other thread or process holds that key, so that only one makes an entry.
  [[nodiscard]] FileDescriptor lock(uint64_t key) const;

 private:
  fs::path path_of(uint64_t key) const;
  uint64_t shrink_to(uint64_t bytes) const;

  fs::path folder_;
  uint64_t limit_;
};

}  // namespace swav
