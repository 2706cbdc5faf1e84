#include "device/memory.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <new>
#include <string>

#include <ATen/Context.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/Exception.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "launch/cpus.h"

namespace swav::device {
namespace {

constexpr size_t alignment = 64;
constexpr size_t smallest_block = 64 << 10;

// Never destroyed, since tensors may outlive every other static object.
Arena& shared_arena() {
  // One region for all, so that a step reuses the pages of the last.
  static auto* arena = new Arena(host_memory_limit());
  return *arena;
}

void release(void* block) {
  if (!shared_arena().release(block)) c10::free_cpu(block);
}

class TensorAllocator : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* block = bytes < smallest_block ? c10::alloc_cpu(bytes) : shared_arena().allocate(bytes);
    return {block, block, release, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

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

int64_t memory_limit(c10::Device device) {
  if (device.is_cpu()) return host_memory_limit();
  at::globalContext().lazyInitDevice(device.type());
  c10::DeviceAllocator& allocator = *c10::getDeviceAllocator(device.type());
  return static_cast<int64_t>(allocator.getMemoryInfo(device.index()).first) +
         allocator.getDeviceStats(device.index()).reserved_bytes[0].current;
}

int64_t take_peak_bytes(c10::Device device) {
  c10::DeviceAllocator& allocator = *c10::getDeviceAllocator(device.type());
  const int64_t peak = allocator.getDeviceStats(device.index()).allocated_bytes[0].peak;
  allocator.resetPeakStats(device.index());
  return peak;
}

bool is_out_of_memory(const std::exception& error) {
  // LibTorch's CPU allocator throws a plain c10::Error.
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) ||
         dynamic_cast<const std::bad_alloc*>(&error) ||
         std::string_view(error.what()).find("can't allocate memory") != std::string_view::npos;
}

Arena::~Arena() {
  for (const std::span<char> region : regions_) munmap(region.data(), region.size());
}

// Pages count as used only once they are touched, so a region's tail costs nothing.
void Arena::grow(size_t bytes) {
  for (const size_t size : {std::max(bytes, region_bytes_), bytes}) {
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) continue;
    madvise(start, size, MADV_HUGEPAGE);
    add_free(regions_.emplace_back(static_cast<char*>(start), size).data(), size);
    return;
  }
  throw std::bad_alloc();
}

void Arena::add_free(char* start, size_t bytes) {
  if (free_.contains(start + bytes)) bytes += take_free(start + bytes);
  if (auto before = free_.lower_bound(start); before != free_.begin()) {
    --before;
    if (before->first + before->second == start) {
      start = before->first;
      bytes += take_free(start);
    }
  }
  free_[start] = bytes;
  free_by_size_.emplace(bytes, start);
}

size_t Arena::take_free(char* start) {
  const size_t bytes = free_.extract(start).mapped();
  free_by_size_.erase({bytes, start});
  return bytes;
}

void* Arena::allocate(size_t bytes) {
  bytes = (bytes + alignment - 1) / alignment * alignment;
  const std::scoped_lock lock(mutex_);
  const auto best_fit = [&] { return free_by_size_.lower_bound({bytes, nullptr}); };
  if (best_fit() == free_by_size_.end()) grow(bytes);
  char* start = best_fit()->second;
  if (const size_t rest = take_free(start) - bytes; rest > 0) add_free(start + bytes, rest);
  used_[start] = bytes;
  return start;
}

bool Arena::release(void* block) {
  const std::scoped_lock lock(mutex_);
  const auto entry = used_.extract(static_cast<char*>(block));
  if (entry) add_free(entry.key(), entry.mapped());
  return !entry.empty();
}

void use_arena() {
  static auto* allocator = new TensorAllocator;
  c10::SetCPUAllocator(allocator);
}

}  // namespace swav::device
