#pragma once

#include <sched.h>

namespace swav::ops {

// While it lives, no two compute threads share a CPU. oneDNN's filter gradients spin at barriers,
// and when a busy neighbour crowds two threads onto one CPU, each barrier costs a whole time slice.
class ThreadsApart {
 public:
  ThreadsApart();
  ThreadsApart(const ThreadsApart&) = delete;
  ThreadsApart& operator=(const ThreadsApart&) = delete;
  ~ThreadsApart();

 private:
  cpu_set_t allowed_{};
  bool is_applied_ = false;
};

}  // namespace swav::ops
