#include "launch/cpus.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include <fmt/ranges.h>
#include <sched.h>
#include <sys/stat.h>

#include "base/files.h"

namespace swav::launch {
namespace {

std::vector<int> affinity_mask() {
  constexpr size_t max_cpus = 8192;
  std::vector<cpu_set_t> set(max_cpus / CPU_SETSIZE);
  const size_t bytes = set.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, bytes, set.data());
  std::vector<int> mask;
  for (size_t cpu = 0; cpu < max_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, set.data())) mask.push_back(static_cast<int>(cpu));
  }
  return mask;
}

// In CPUs, or 0 for no limit, which version 2 writes as "max" and version 1 as -1.
double quota_of(const fs::path& cgroup) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : 0;
}

}  // namespace

// The lines are "id:controllers:path".
std::vector<fs::path> cgroup_folders(const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    folders.push_back(folder);
    for (const fs::path& part : fs::path(path).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

CpuAllowance CpuAllowance::of_this_process(const fs::path& root) {
  // Containers rename hosts and cgroups, but not the boot or the inode.
  CpuAllowance allowance{.machine = "unknown", .mask = affinity_mask(), .cgroup = "none"};
  std::ifstream(root / "proc/sys/kernel/random/boot_id") >> allowance.machine;
  for (const fs::path& folder : cgroup_folders(root)) {
    const double quota = quota_of(folder);
    struct stat status{};
    const bool is_tightest = quota > 0 && (allowance.quota == 0 || quota <= allowance.quota);
    if (!is_tightest || stat(folder.c_str(), &status) != 0) continue;
    allowance.quota = quota;
    allowance.cgroup = std::to_string(status.st_ino);
  }
  return allowance;
}

CpuAllowance CpuAllowance::parse(const std::string& text) {
  CpuAllowance allowance;
  std::istringstream fields(text);
  fields >> allowance.machine >> allowance.cgroup >> allowance.quota;
  for (int cpu = 0; fields >> cpu;) allowance.mask.push_back(cpu);
  return allowance;
}

std::string CpuAllowance::text() const {
  return fmt::format("{} {} {} {}", machine, cgroup, quota, fmt::join(mask, " "));
}

int CpuAllowance::share_among(const std::vector<CpuAllowance>& all) const {
  const auto divided = [&](double amount, auto shares_it) {
    const auto sharers = std::ranges::count_if(all, [&](const CpuAllowance& other) {
      return other.machine == machine && shares_it(other);
    });
    return amount / static_cast<double>(sharers);
  };
  double cpus = 0;
  for (const int cpu : mask) {
    cpus += divided(1, [&](auto& other) { return std::ranges::binary_search(other.mask, cpu); });
  }
  if (quota > 0) {
    cpus = std::min(cpus, divided(quota, [&](auto& other) { return other.cgroup == cgroup; }));
  }
  constexpr double rounding = 1e-6;
  return std::max(1, static_cast<int>(cpus + rounding));
}

int usable_cpus() {
  const CpuAllowance allowance = CpuAllowance::of_this_process();
  return allowance.share_among({allowance});
}

}  // namespace swav::launch
