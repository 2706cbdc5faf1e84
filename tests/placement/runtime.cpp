#include "tests/placement/runtime.h"

#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>
#include <set>

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>

namespace swav::test {
namespace {

const at::Device device(at::kPrivateUse1, 0);

void* toggle_disguise(const void* address) {
  const auto bits = std::bit_cast<uintptr_t>(address);
  return std::bit_cast<void*>(bits == 0 ? 0 : bits ^ (uintptr_t{1} << 54));
}

std::mutex pinned_mutex;
std::set<const void*> pinned_blocks;

constexpr int64_t usual_capacity = int64_t{80} << 30;

std::mutex memory_mutex;
int64_t capacity = usual_capacity;
c10::CachingAllocator::Stat in_use;

struct DeviceAllocator : c10::DeviceAllocator {
  at::DataPtr allocate(size_t bytes) override {
    return as_device_memory(
        at::Storage(at::Storage::use_byte_size_t(), bytes, c10::GetCPUAllocator()));
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(host_address(to), host_address(from), bytes);
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {}
  void recordStream(const at::DataPtr&, at::Stream) override {}
  void resetAccumulatedStats(at::DeviceIndex) override {}
  void resetPeakStats(at::DeviceIndex) override {
    const std::scoped_lock lock(memory_mutex);
    in_use.reset_peak();
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(at::DeviceIndex) override {
    const std::scoped_lock lock(memory_mutex);
    return {.allocated_bytes = {in_use}, .reserved_bytes = {in_use}};
  }
  std::pair<size_t, size_t> getMemoryInfo(at::DeviceIndex) override {
    const std::scoped_lock lock(memory_mutex);
    return {capacity - in_use.current, capacity};
  }
} device_allocator;

struct PinnedAllocator : at::Allocator {
  at::DataPtr allocate(size_t bytes) override {
    void* host = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(pinned_mutex);
    pinned_blocks.insert(host);
    return {host, host, &release, at::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
  static void release(void* host) {
    const std::scoped_lock lock(pinned_mutex);
    pinned_blocks.erase(host);
    c10::free_cpu(host);
  }
} pinned_allocator;

struct Hooks : at::PrivateUse1HooksInterface {
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(at::DeviceIndex) const override { return true; }
  at::DeviceIndex deviceCount() const override { return 1; }
  bool isPinnedPtr(const void* host) const override { return is_pinned(host); }
  at::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator; }
} hooks;

struct Streams : c10::impl::DeviceGuardImplInterface {
  at::DeviceType type() const override { return device.type(); }
  at::DeviceIndex deviceCount() const noexcept override { return 1; }
  at::Device getDevice() const override { return device; }
  at::Device exchangeDevice(at::Device) const override { return device; }
  void setDevice(at::Device) const override {}
  void uncheckedSetDevice(at::Device) const noexcept override {}
  void synchronizeDevice(at::DeviceIndex) const override {}

  at::Stream getStream(at::Device) const override { return stream(current); }
  at::Stream getDefaultStream(at::Device) const override { return stream(0); }
  at::Stream getNewStream(at::Device, int) const override { return stream(++created); }
  at::Stream getStreamFromGlobalPool(at::Device, bool) const override { return stream(++created); }
  at::Stream exchangeStream(at::Stream next) const override {
    return stream(std::exchange(current, next.id()));
  }
  bool queryStream(const at::Stream&) const override { return true; }
  void synchronizeStream(const at::Stream&) const override {}

  void record(void**, const at::Stream&, at::DeviceIndex, c10::EventFlag) const override {}
  void block(void*, const at::Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
  void synchronizeEvent(void*) const override {}

  static at::Stream stream(at::StreamId id) { return at::Stream(at::Stream::UNSAFE, device, id); }

  static inline thread_local at::StreamId current = 0;
  static inline std::atomic<at::StreamId> created = 0;
};

}  // namespace

void install_runtime() {
  c10::register_privateuse1_backend("standin");
  c10::SetAllocator(device.type(), &device_allocator);
  // Never freed: autograd's thread for the device outlives static objects.
  c10::impl::registerDeviceGuard(device.type(), new Streams);
  at::RegisterPrivateUse1HooksInterface(&hooks);
}

at::DataPtr as_device_memory(const at::Storage& host) {
  const size_t bytes = host.nbytes();
  {
    const std::scoped_lock lock(memory_mutex);
    TORCH_CHECK_WITH(OutOfMemoryError, std::cmp_less_equal(bytes, capacity - in_use.current),
                     "the stand-in device is out of memory");
    in_use.increase(bytes);
  }
  const auto give_back = [bytes, host](void*) {
    const std::scoped_lock lock(memory_mutex);
    in_use.decrease(bytes);
  };
  return c10::InefficientStdFunctionContext::makeDataPtr(toggle_disguise(host.data()), give_back,
                                                         device);
}

Capacity::Capacity(int64_t bytes) {
  const std::scoped_lock lock(memory_mutex);
  capacity = in_use.current + bytes;
}

Capacity::~Capacity() {
  const std::scoped_lock lock(memory_mutex);
  capacity = usual_capacity;
}

void* host_address(const void* device_address) { return toggle_disguise(device_address); }

bool is_pinned(const void* host) {
  const std::scoped_lock lock(pinned_mutex);
  return pinned_blocks.contains(host);
}

}  // namespace swav::test
