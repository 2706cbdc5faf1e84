#include "ops/threads.h"

#include <ATen/Parallel.h>

namespace swav::ops {

ThreadsApart::ThreadsApart() {
  const int threads = at::get_num_threads();
  if (threads < 2 || sched_getaffinity(0, sizeof allowed_, &allowed_) != 0) return;
  const int cpus = CPU_COUNT(&allowed_);
  if (cpus < threads) return;
  is_applied_ = true;
  at::parallel_for(0, threads, 1, [&](int64_t thread, int64_t /*end*/) {
    cpu_set_t own{};
    for (int cpu = 0, place = 0; place < cpus; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed_)) continue;
      if (place++ * threads / cpus == thread) CPU_SET(cpu, &own);
    }
    sched_setaffinity(0, sizeof own, &own);
  });
}

ThreadsApart::~ThreadsApart() {
  if (!is_applied_) return;
  at::parallel_for(0, at::get_num_threads(), 1,
                   [&](int64_t, int64_t) { sched_setaffinity(0, sizeof allowed_, &allowed_); });
}

}  // namespace swav::ops
