#include "device/upload.h"

#include <algorithm>

#include <ATen/ops/empty.h>

namespace swav::device {

at::Tensor host_buffer(int64_t size, at::ScalarType type, at::Device destination) {
  return at::empty({size}, at::TensorOptions(type).pinned_memory(!destination.is_cpu()));
}

at::Tensor upload(std::span<const int64_t> values, at::Device device) {
  const at::Tensor staged = host_buffer(std::ssize(values), at::kLong, device);
  std::ranges::copy(values, staged.data_ptr<int64_t>());
  return staged.to(device, at::kLong, /*non_blocking=*/true);
}

}  // namespace swav::device
