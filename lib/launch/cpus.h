#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace swav::launch {

// The processors that a process may use.
struct CpuAllowance {
  std::string machine;
  std::vector<int> mask;
  double quota = 0;    // in CPUs, from the tightest cgroup; 0 for none
  std::string cgroup;  // the one that sets the quota

  // `root` is where /proc and /sys are.
  static CpuAllowance of_this_process(const std::filesystem::path& root = "/");

  static CpuAllowance parse(const std::string& text);
  std::string text() const;

  // This one's CPUs, rounded down but at least 1, when `all` (itself included) share evenly.
  int share_among(const std::vector<CpuAllowance>& all) const;
};

// The folders of this process's cgroups and their ancestors.
std::vector<std::filesystem::path> cgroup_folders(const std::filesystem::path& root = "/");

// The CPUs of a process that works alone. A rank of a job asks World::cpus().
int usable_cpus();

}  // namespace swav::launch
