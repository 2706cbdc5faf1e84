#include "loader/cache.h"

#include <mutex>

namespace swav::loader {

const image::Decoded* ImageCache::find(int64_t image, const image::Detail& need) const {
  const std::shared_lock lock(mutex_);
  for (auto [entry, end] = entries_.equal_range(image); entry != end; ++entry) {
    const image::Decoded& kept = entry->second;
    if (!kept.is_reducible || kept.reduction == need.reduction(kept.full_width, kept.full_height)) {
      return &kept;
    }
  }
  return nullptr;
}

void ImageCache::offer(int64_t image, const image::Decoded& decoded) {
  constexpr int64_t entry_overhead = 128;  // bytes of the table and the allocator
  const int64_t cost =
      std::ssize(decoded.image.pixels) + 4 * std::ssize(decoded.image.levels) + entry_overhead;
  if (bytes() + cost > budget_) return;
  image::Decoded copy = decoded;  // Outside the lock, so that other workers need not wait for it.

  const std::unique_lock lock(mutex_);
  for (auto [entry, end] = entries_.equal_range(image); entry != end; ++entry) {
    if (entry->second.reduction == copy.reduction) return;
  }
  if (bytes_ + cost > budget_) return;
  entries_.emplace(image, std::move(copy));
  bytes_ += cost;
}

int64_t ImageCache::bytes() const {
  const std::shared_lock lock(mutex_);
  return bytes_;
}

}  // namespace swav::loader
