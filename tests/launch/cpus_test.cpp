#include "launch/cpus.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/support/scratch.h"

namespace swav::launch {
namespace {

TEST_CASE("ranks divide the CPUs and the quota that they share") {
  const CpuAllowance wide{"a", {0, 1, 2, 3, 4, 5}, 0, "none"};
  const CpuAllowance apart{"a", {6, 7, 8}, 0, "none"};
  const CpuAllowance elsewhere{"b", wide.mask, 0, "none"};
  const CpuAllowance limited{"a", wide.mask, 4.5, "17"};
  CHECK(wide.share_among({wide, apart, elsewhere}) == 6);
  CHECK(wide.share_among({wide, wide, wide}) == 2);
  CHECK(apart.share_among({apart, apart, apart, apart}) == 1);
  CHECK(limited.share_among({limited}) == 4);
  CHECK(limited.share_among({limited, CpuAllowance::parse(limited.text())}) == 2);
}

TEST_CASE("the tightest cgroup quota is found, in either version") {
  const test::Scratch root;
  CHECK(CpuAllowance::of_this_process(root.path()).quota == 0);

  root.write("proc/self/cgroup", "0::/job/task\n");
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/job/task/cpu.max", "max 100000\n");
  CHECK(CpuAllowance::of_this_process(root.path()).quota == 2.5);

  root.write("proc/self/cgroup", "5:memory:/x\n4:cpu,cpuacct:/x\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/x/cpu.cfs_quota_us", "150000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/x/cpu.cfs_period_us", "50000\n");
  CHECK(CpuAllowance::of_this_process(root.path()).quota == 3);
}

}  // namespace
}  // namespace swav::launch
