#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>

namespace swav::kernels {

// Loads what a thread will read or write next into the L2 cache, while it multiplies.
class Prefetcher {
 public:
  Prefetcher() = default;

  // `runs` of `length` values, `pitch` apart.
  template <typename T>
  Prefetcher(const T* first, int64_t length, int64_t runs = 1, int64_t pitch = 0)
      : run_(reinterpret_cast<const char*>(first)),
        length_(length * sizeof(T)),
        runs_(runs),
        pitch_(pitch * sizeof(T)) {}

  // The `part`th of `parts` of a map, if it has that.
  template <typename T>
  static Prefetcher of_part(const T* map, int64_t values, int64_t part, int64_t parts) {
    if (part >= parts) return {};
    return {map + values * part / parts, values / parts};
  }

  bool is_done() const { return runs_ == 0; }

  [[gnu::always_inline]] void fetch_line() {
    if (is_done()) return;
    __builtin_prefetch(run_ + at_, 0, 2);
    at_ += line;
    if (at_ < length_) return;
    at_ = 0;
    if (--runs_ > 0) run_ += pitch_;
  }

  // These two are for a single run.
  [[gnu::always_inline]] void fetch_lines(int64_t count) {
    for (const int64_t stop = std::min(at_ + count * line, length_); at_ < stop; at_ += line)
      __builtin_prefetch(run_ + at_, 0, 2);
  }
  int64_t lines_for_each_of(int64_t steps) const { return length_ / line / steps + 1; }

 private:
  static constexpr int64_t line = 64;  // in bytes, like the places below

  const char* run_ = nullptr;
  int64_t at_ = 0;
  int64_t length_ = 0;
  int64_t runs_ = 0;
  int64_t pitch_ = 0;
};

// The first that has lines left, or else the last.
inline Prefetcher& first_due(std::span<Prefetcher> queue) {
  return *std::find_if_not(queue.begin(), queue.end() - 1, std::mem_fn(&Prefetcher::is_done));
}

}  // namespace swav::kernels
