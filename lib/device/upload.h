#pragma once

#include <cstdint>
#include <span>

#include <ATen/core/Tensor.h>

namespace swav::device {

// Host memory from which a copy to `destination` does not make the host wait.
at::Tensor host_buffer(int64_t size, at::ScalarType type, at::Device destination);

// int64 [values] on the device, by way of such memory.
at::Tensor upload(std::span<const int64_t> values, at::Device device);

}  // namespace swav::device
