#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include <c10/core/Device.h>

namespace swav::device {

// The bytes that this process may have before the kernel kills it: RAM and swap, or a cgroup limit.
int64_t host_memory_limit();

// Likewise for tensors on a device: on a GPU, all that other processes and CUDA itself leave.
int64_t memory_limit(c10::Device device);

// The most that this process's tensors have taken on a GPU since the last call.
int64_t take_peak_bytes(c10::Device device);

bool is_out_of_memory(const std::exception& error);

// Memory for large CPU tensors. A step frees and allocates the same gigabytes each time. The C
// library either hands them back to the kernel, which zeroes every page again, or keeps them mixed
// with small objects that stop free blocks from merging. This keeps them apart, on huge pages.
class Arena {
 public:
  explicit Arena(size_t region_bytes) : region_bytes_(region_bytes) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // The smallest free block that fits, aligned to 64 bytes. Throws std::bad_alloc.
  void* allocate(size_t bytes);

  // Returns false, doing nothing, for a block from elsewhere.
  bool release(void* block);

 private:
  void grow(size_t bytes);
  void add_free(char* start, size_t bytes);
  size_t take_free(char* start);

  size_t region_bytes_;
  std::mutex mutex_;
  std::vector<std::span<char>> regions_;
  std::map<char*, size_t> used_;
  std::map<char*, size_t> free_;
  std::set<std::pair<size_t, char*>> free_by_size_;
};

// Makes LibTorch take its large CPU tensors from an arena, for the rest of the process.
void use_arena();

}  // namespace swav::device
