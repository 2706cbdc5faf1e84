#include "device/memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <new>
#include <string>

#include <c10/util/Exception.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "launch/cpus.h"

namespace swav::device {

int64_t host_memory_limit() {
  struct sysinfo machine{};
  sysinfo(&machine);
  int64_t limit = (machine.totalram + machine.totalswap) * machine.mem_unit;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit own{};
    getrlimit(resource, &own);
    limit = static_cast<int64_t>(std::min<rlim_t>(limit, own.rlim_cur));
  }
  for (const std::filesystem::path& folder : launch::cgroup_folders()) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      if (int64_t own = 0; std::ifstream(folder / file) >> own) limit = std::min(limit, own);
    }
  }
  return limit;
}

bool is_out_of_memory(const std::exception& error) {
  // LibTorch's CPU allocator throws a plain c10::Error.
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) ||
         dynamic_cast<const std::bad_alloc*>(&error) ||
         std::string_view(error.what()).find("can't allocate memory") != std::string_view::npos;
}

}  // namespace swav::device
