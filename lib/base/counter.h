#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/stopwatch.h"

namespace swav {

// Shows how far some work has come: in place on a terminal, otherwise a line now and then.
class Counter {
 public:
  using Line = std::function<std::string(int64_t done, const std::string& time_left)>;

  Counter(int64_t total, Line line);
  Counter(std::string activity, int64_t total);  // of images
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter();

  void show(int64_t done);

  // Calls show(), so it must not outlive the counter.
  std::function<void(int64_t)> listener() {
    return [this](int64_t done) { show(done); };
  }

 private:
  int64_t total_;
  Line line_;
  bool is_terminal_;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace swav
