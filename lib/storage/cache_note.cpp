#include "storage/cache_note.h"

#include <fmt/format.h>

#include "storage/disk_cache.h"

namespace swav {

fs::path feature_cache_folder() { return cache_folder_for("SWAV_FEATURES", "features"); }

CacheNote::CacheNote(std::string_view kind, uint64_t key)
    : path_(feature_cache_folder() / kind / fmt::format("{:016x}", key)) {}

void CacheNote::write(std::string_view text) const {
  make_folder(path_.parent_path());
  write_atomically(path_, text);
}

}  // namespace swav
