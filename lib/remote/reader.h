#pragma once

#include <cstdint>
#include <span>

#include "base/files.h"
#include "remote/listing.h"

namespace swav::remote {

// Some bytes of a file.
struct Extent {
  uint64_t offset = 0;
  uint64_t size = UINT64_MAX;
};

// An object, read by position through the disk cache, in blocks that divide `fetched`. Only that
// part may be read. Reading throws as fetch_range() does. A thread needs its own.
class Reader {
 public:
  // Throws UnreadableFile if there is no such object.
  explicit Reader(const fs::path& path, Extent fetched = {});

  uint64_t size() const { return object_.size; }

  // Returns how much of `into` it filled: less than all only at the end.
  uint64_t read(uint64_t offset, std::span<char> into);

  // Has other threads bring the start of `wanted` into the cache.
  void prefetch(Extent wanted) const;

 private:
  Extent block_at(uint64_t offset) const;
  uint64_t key_of(const Extent& block) const;
  std::string load(const Extent& block) const;

  std::string url_;
  Object object_;
  uint64_t begin_;
  uint64_t end_;
  Extent last_{0, 0};  // the block that was read last
  std::string kept_;   // all of it, if that was fetched or is read in small parts
};

// It changes when the object does.
uint64_t stamp_of(const std::string& url, const Object& object);

}  // namespace swav::remote
