#include "ops/threads.h"

#include <vector>

#include <ATen/Parallel.h>
#include <omp.h>

namespace swav::ops {

void unpin_main_thread() {
  if (omp_get_proc_bind() == omp_proc_bind_false) return;
  cpu_set_t all{};
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> cpus(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &all);
  }
  sched_setaffinity(0, sizeof all, &all);
}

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
