#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>

// How the float32 convolutions lay out and fetch their matrices, at any vector width.
namespace swav::kernels::fp32 {

constexpr int64_t panel = 16;  // channels, which fill a cache line

// Where the value of [row, channel] is: at row * `row` + channel / 16 * `panel` + channel % 16.
struct Pitch {
  int64_t row;
  int64_t panel;
};

// The rows of a matrix in panels, with an odd line that keeps those out of each other's cache sets.
constexpr Pitch panels_of(int64_t rows) { return {panel, (rows + 1) * panel}; }

// Draws what a thread will read or write next into the L2 cache, while it multiplies.
class Prefetcher {
 public:
  Prefetcher() = default;

  // `runs` of `length` values, `pitch` apart.
  Prefetcher(const float* first, int64_t length, int64_t runs = 1, int64_t pitch = 0)
      : run_(first), length_(length), runs_(runs), pitch_(pitch) {}

  // The `part`th of `parts` of a map, if it has that.
  static Prefetcher of_part(const void* map, int64_t values, int64_t part, int64_t parts) {
    if (part >= parts) return {};
    return {static_cast<const float*>(map) + values * part / parts, values / parts};
  }

  bool is_done() const { return runs_ == 0; }

  [[gnu::always_inline]] void fetch_line() {
    if (is_done()) return;
    __builtin_prefetch(run_ + at_, 0, 2);
    at_ += panel;
    if (at_ < length_) return;
    at_ = 0;
    if (--runs_ > 0) run_ += pitch_;
  }

  // These two are for a single run.
  [[gnu::always_inline]] void fetch_lines(int64_t count) {
    for (const int64_t stop = std::min(at_ + count * panel, length_); at_ < stop; at_ += panel)
      __builtin_prefetch(run_ + at_, 0, 2);
  }
  int64_t lines_for_each_of(int64_t steps) const { return length_ / panel / steps + 1; }

 private:
  const float* run_ = nullptr;
  int64_t at_ = 0;
  int64_t length_ = 0;
  int64_t runs_ = 0;
  int64_t pitch_ = 0;
};

// The parts of the input and the output that the next task takes, fetched a burst at each step().
// A task with few channels would otherwise wait for memory, since it jumps between rows.
class NextMaps {
 public:
  NextMaps(const Prefetcher& input, const Prefetcher& output, int64_t steps)
      : input_(input),
        output_(output),
        reads_(input.lines_for_each_of(steps)),
        writes_(output.lines_for_each_of(steps)) {}

  [[gnu::always_inline]] void step() {
    input_.fetch_lines(reads_);
    output_.fetch_lines(writes_);
  }

 private:
  Prefetcher input_;
  Prefetcher output_;
  int64_t reads_;
  int64_t writes_;
};

// The first that has lines left, or else the last.
inline Prefetcher& first_due(std::span<Prefetcher> queue) {
  return *std::find_if_not(queue.begin(), queue.end() - 1, std::mem_fn(&Prefetcher::is_done));
}

// Uninitialised, aligned to a cache line, and this thread's until its next call.
float* thread_scratch(int64_t count);

}  // namespace swav::kernels::fp32
