#include "remote/reader.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <random>
#include <thread>
#include <unordered_set>

#include "base/hash.h"
#include "base/signals_blocked.h"
#include "remote/catalogue.h"
#include "remote/client.h"
#include "remote/ranges.h"
#include "storage/disk_cache.h"
#include "storage/input_file.h"

namespace swav::remote {
namespace {

constexpr uint64_t block_bytes = 1 << 20;
constexpr uint64_t most_blocks_ahead = 16;
constexpr int prefetching_threads = 32;
constexpr size_t most_waiting = 1 << 16;

// Threads that mostly wait for the network. What fails here is met again by whoever needs it.
class Prefetcher {
 public:
  // It is never destroyed, since its threads may still fetch as the program ends.
  static Prefetcher& shared() {
    static auto* const prefetcher = new Prefetcher;
    return *prefetcher;
  }

  void add(uint64_t key, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.size() >= most_waiting || !keys_.insert(key).second) return;
    waiting_.emplace_back(key, std::move(work));
    has_work_.notify_one();
  }

 private:
  Prefetcher() {
    const SignalsBlocked blocked;
    for (int i = 0; i < prefetching_threads; ++i) std::thread([this] { serve(); }).detach();
  }

  [[noreturn]] void serve() {
    for (std::unique_lock lock(mutex_);;) {
      has_work_.wait(lock, [&] { return !waiting_.empty(); });
      const auto [key, work] = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      try {
        work();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      }
      lock.lock();
      keys_.erase(key);
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::deque<std::pair<uint64_t, std::function<void()>>> waiting_;
  std::unordered_set<uint64_t> keys_;  // of those, and of what is being fetched
};

}  // namespace

// Without a version, what another process has cached cannot be trusted.
uint64_t stamp_of(const std::string& url, const Object& object) {
  static const uint64_t of_process = std::random_device()();
  return hash(fmt::format("{} {} {} {}", identity_of(url), object.size, object.version,
                          object.version.empty() ? of_process : 0));
}

Reader::Reader(const fs::path& path, Extent fetched) : url_(url_of(path)) {
  const Found found = look_up(path);
  if (!found.object) throw UnreadableFile(url_, found.is_folder ? "a folder" : found.problem);
  object_ = *found.object;
  begin_ = std::min(fetched.offset, object_.size);
  end_ = begin_ + std::min(fetched.size, object_.size - begin_);
}

Extent Reader::block_at(uint64_t offset) const {
  const uint64_t start = offset - (offset - begin_) % block_bytes;
  return {start, std::min(block_bytes, end_ - start)};
}

uint64_t Reader::key_of(const Extent& block) const {
  return hash(fmt::format("{} {} {}", stamp_of(url_, object_), block.offset, block.size));
}

std::string Reader::load(const Extent& block) const {
  const DiskCache& cache = DiskCache::of_data();
  const uint64_t key = key_of(block);
  const FileDescriptor held = cache.lock(key);
  if (std::optional<std::string> cached = cache.read(key)) return std::move(*cached);
  std::string bytes = fetch_range(url_, object_, block.offset, block.size);
  cache.write(key, bytes);
  return bytes;
}

uint64_t Reader::read(uint64_t offset, std::span<char> into) {
  const uint64_t end = std::min(offset + into.size(), end_);
  for (uint64_t at = offset; at < end;) {
    const Extent block = block_at(at);
    const uint64_t after = block.offset + block.size;
    const uint64_t count = std::min(end, after) - at;
    const bool is_again = last_.size > 0 && block.offset == last_.offset;
    if (!is_again) {
      const bool goes_on = last_.size > 0 && block.offset == last_.offset + last_.size;
      if (goes_on || end > after)
        prefetch({after, at == offset && goes_on ? UINT64_MAX : end - at - count});
      last_ = block;
      kept_.clear();
    }
    std::optional<std::string> part;
    if (!is_again) part = DiskCache::of_data().read(key_of(block), at - block.offset, count);
    if (!part && kept_.empty()) kept_ = load(block);
    std::copy_n(part ? part->data() : &kept_[at - block.offset], count, &into[at - offset]);
    at += count;
  }
  return std::max(end, offset) - offset;
}

void Reader::prefetch(Extent wanted) const {
  const DiskCache& cache = DiskCache::of_data();
  const uint64_t most = std::min({wanted.size, most_blocks_ahead * block_bytes, cache.limit() / 8});
  for (uint64_t at = wanted.offset; at < std::min(wanted.offset + most, end_);) {
    const Extent block = block_at(at);
    at = block.offset + block.size;
    const uint64_t key = key_of(block);
    if (cache.read(key, 0, 0)) continue;
    Prefetcher::shared().add(key, [url = url_, block] { Reader(url).load(block); });
  }
}

}  // namespace swav::remote
