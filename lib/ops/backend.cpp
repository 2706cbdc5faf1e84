#include "ops/backend.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include "gpu/gpu.h"
#include "ops/kernel_choice.h"

namespace swav::ops {
namespace {

bool references_forced = false;
thread_local std::optional<BodyOverride::Body> overridden;

auto built_in_backends() {
  std::array<Backend, c10::COMPILE_TIME_MAX_DEVICE_TYPES> backends;
  backends[static_cast<size_t>(at::kCPU)].bodies = kernels::cpu_bodies();
  return backends;
}

bool has_body(const kernels::Bodies& bodies, Kernel kernel) {
  if (kernel == Kernel::convolution) return bodies.convolver != nullptr;
  return kernel != Kernel::attention || bodies.attention.forward != nullptr;
}

}  // namespace

const char* name_of(Kernel kernel) {
  constexpr std::array names{"sinkhorn",   "swapped_loss", "optimiser", "batch_norm", "normalise",
                             "pixel_loss", "convolution",  "add_norm",  "attention"};
  static_assert(names.size() == all_kernels.size());
  return names.at(static_cast<size_t>(kernel));
}

Backend& backend(c10::DeviceType type) {
  if (type == at::kCUDA) {
    static Backend cuda{.bodies = gpu::cuda().bodies()};
    return cuda;
  }
  static auto backends = built_in_backends();
  return backends.at(static_cast<size_t>(type));
}

void force_references(bool forced) { references_forced = forced; }

const kernels::Bodies* fused(Kernel kernel, c10::Device device) {
  const Backend& chosen = backend(device.type());
  const bool reference =
      overridden ? overridden == BodyOverride::on_reference
                 : references_forced || chosen.mismatched.at(static_cast<size_t>(kernel));
  return chosen.bodies && has_body(*chosen.bodies, kernel) && !reference ? &*chosen.bodies
                                                                         : nullptr;
}

BodyOverride::BodyOverride(Body body) : before_(std::exchange(overridden, body)) {}

BodyOverride::~BodyOverride() { overridden = before_; }

std::optional<kernels::Type> kernel_type(at::ScalarType type) {
  if (type == at::kFloat) return kernels::Type::float32;
  if (type == at::kBFloat16) return kernels::Type::bfloat16;
  if (type == at::kHalf) return kernels::Type::float16;
  return std::nullopt;
}

void* Launch::stream() const {
  return device_.is_cuda() ? gpu::cuda().current_stream(device_.index()) : nullptr;
}

// A GPU's allocator reuses memory in stream order, so it may be freed before the kernel has run.
float* Launch::scratch(int64_t count) {
  return floats(scratch_.emplace_back(at::empty({count}, at::device(device_).dtype(at::kFloat))));
}

void Launch::parallel(int64_t count, const std::function<void(int64_t)>& task) const {
  // Threads take runs of tasks as they go, so that none waits long for one whose core the loader
  // has borrowed.
  const int64_t run = std::max<int64_t>(count / (16 * at::get_num_threads()), 1);
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, count, 1, [&](int64_t /*begin*/, int64_t /*end*/) {
    for (int64_t first = next.fetch_add(run); first < count; first = next.fetch_add(run)) {
      for (int64_t index = first; index < std::min(first + run, count); ++index) task(index);
    }
  });
}

}  // namespace swav::ops
