#include "ops/threads.h"

#include <ATen/Parallel.h>
#include <catch2/catch_test_macros.hpp>

namespace swav::test {

TEST_CASE("compute threads are kept apart, and then let go") {
  const auto own_cpus = [] {
    cpu_set_t mask{};
    sched_getaffinity(0, sizeof mask, &mask);
    return CPU_COUNT(&mask);
  };
  const int all = own_cpus();
  if (all < 2) SKIP("there is one CPU");
  const int usual = at::get_num_threads();
  at::set_num_threads(2);
  {
    const ops::ThreadsApart apart;
    CHECK(own_cpus() == (all + 1) / 2);
  }
  CHECK(own_cpus() == all);
  at::set_num_threads(usual);
}

}  // namespace swav::test
