#pragma once

#include <cstdint>
#include <shared_mutex>
#include <unordered_map>

#include "image/decode.h"

namespace swav::loader {

// Decoded images of one set, within a budget. It never evicts: each epoch visits every image once,
// so keeping the first that fit is as good as any policy. It may be used from any thread.
class ImageCache {
 public:
  explicit ImageCache(int64_t budget_bytes) : budget_(budget_bytes) {}

  // Exactly what decode() would give for `need`, or null. It lives as long as the cache.
  const image::Decoded* find(int64_t image, const image::Detail& need) const;

  // Keeps a copy if there is room.
  void offer(int64_t image, const image::Decoded& decoded);

  int64_t bytes() const;

 private:
  mutable std::shared_mutex mutex_;
  std::unordered_multimap<int64_t, image::Decoded> entries_;  // one for each reduction in use
  int64_t budget_;
  int64_t bytes_ = 0;
};

}  // namespace swav::loader
