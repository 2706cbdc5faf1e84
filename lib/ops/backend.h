#pragma once

#include <array>
#include <optional>
#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include "kernels/bodies.h"

// How this module's operations reach their kernels.

namespace swav::ops {

enum class Kernel {
  sinkhorn,
  swapped_loss,
  optimiser,
  batch_norm,
  normalise,
  pixel_loss,
  convolution,
  add_norm,
  attention
};
inline constexpr std::array all_kernels{
    Kernel::sinkhorn,    Kernel::swapped_loss, Kernel::optimiser,
    Kernel::batch_norm,  Kernel::normalise,    Kernel::pixel_loss,
    Kernel::convolution, Kernel::add_norm,     Kernel::attention};

const char* name_of(Kernel kernel);

// What runs on one kind of device.
struct Backend {
  std::optional<kernels::Bodies> bodies;
  std::array<bool, all_kernels.size()> mismatched{};
  bool is_checked = false;
};

Backend& backend(c10::DeviceType type);

// The kernels of the tensor's device, which must have some.
inline const kernels::Bodies& bodies_for(const at::Tensor& tensor) {
  return *backend(tensor.device().type()).bodies;
}

// The fused kernels, or null if `kernel` is to run its reference implementation.
const kernels::Bodies* fused(Kernel kernel, c10::Device device);

// Forces the fused or the reference implementations on this thread, while it lives.
class BodyOverride {
 public:
  enum Body { on_fused, on_reference };

  explicit BodyOverride(Body body);
  BodyOverride(const BodyOverride&) = delete;
  BodyOverride& operator=(const BodyOverride&) = delete;
  ~BodyOverride();

 private:
  std::optional<Body> before_;
};

// Nothing for a type that the kernels do not handle.
std::optional<kernels::Type> kernel_type(at::ScalarType type);

// Lends kernels the device's current stream, ATen's allocator and ATen's threads.
class Launch final : public kernels::Context {
 public:
  explicit Launch(c10::Device device) : device_(device), guard_(device) {}

  void* stream() const override;
  float* scratch(int64_t count) override;
  void parallel(int64_t count, const std::function<void(int64_t)>& task) const override;

 private:
  c10::Device device_;
  c10::DeviceGuard guard_;
  std::vector<at::Tensor> scratch_;
};

// Contiguous, with the channels last: a view, if they are there in memory.
inline at::Tensor to_rows(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.movedim(1, -1).contiguous() : tensor;
}

// The reverse. Autograd does not take the result for a view, so it may be changed in place.
inline at::Tensor from_rows(const at::Tensor& rows) { return rows.movedim(-1, 1).variable_data(); }

// The memory of a float32 tensor, or null if it is undefined.
inline float* floats(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

inline void* memory(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr() : nullptr;
}

}  // namespace swav::ops
