#pragma once

#include <cstdint>

#include <c10/core/Storage.h>

// The stand-in device's memory, streams and events.
namespace swav::test {

void install_runtime();

// Device memory is host memory under an address that no process can follow. It counts towards the
// device's capacity until it is released, and throws OutOfMemoryError beyond that.
at::DataPtr as_device_memory(const at::Storage& host);
void* host_address(const void* device_address);

// Gives the device so many bytes while it lives.
class Capacity {
 public:
  explicit Capacity(int64_t bytes);
  Capacity(const Capacity&) = delete;
  Capacity& operator=(const Capacity&) = delete;
  ~Capacity();
};

bool is_pinned(const void* host);

}  // namespace swav::test
