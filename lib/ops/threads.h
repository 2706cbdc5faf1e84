#pragma once

#include <sched.h>

namespace swav::ops {

// Under OMP_PROC_BIND or OMP_PLACES, OpenMP pins the main thread before main() begins. The loader
// and every rank started from it would inherit that one core, so this gives it all the places.
void unpin_main_thread();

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
