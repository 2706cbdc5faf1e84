#include "gpu/cuda/nccl.h"

#include <numeric>

#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAGuard.h>
#include <nccl.h>
#include <torch/csrc/cuda/nccl.h>
#if __has_include(<torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>)
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>
using ProcessGroup = c10d::ProcessGroupNCCL;
#else
#include <torch/csrc/distributed/c10d/nccl2/ProcessGroupNCCL.hpp>
using ProcessGroup = c10d::nccl2::ProcessGroupNCCL;
#endif

namespace swav::gpu {
namespace {

std::array<int, 3> torchs_version() {
  const uint64_t packed = torch::cuda::nccl::version();
  return {static_cast<int>(packed >> 32), static_cast<int>(packed >> 16 & 0xffff),
          static_cast<int>(packed & 0xffff)};
}

// The options hold an ncclConfig_t, which grows with NCCL's minor releases. We allocate them and
// LibTorch fills them.
bool options_fit() { return torchs_version() < std::array{NCCL_MAJOR, NCCL_MINOR + 1, 0}; }

}  // namespace

std::string nccl_summary() {
  const auto [major, minor, patch] = torchs_version();
  std::string version = c10::str(major, ".", minor, ".", patch);
  if (options_fit()) return version;
  return c10::str(version, ", which is newer than the nccl.h of this build, ", NCCL_MAJOR, ".",
                  NCCL_MINOR, "; build swav-train again with this PyTorch");
}

c10::intrusive_ptr<c10d::Backend> open_nccl(const GroupPlan& plan, c10::Device device) {
  TORCH_CHECK(options_fit(), "PyTorch has NCCL ", nccl_summary());
  if (!device.has_index()) device.set_index(c10::cuda::current_device());
  const c10::cuda::CUDAGuard guard(device);
  const auto options = ProcessGroup::Options::create(/*is_high_priority_stream=*/true);
  // Our watchdog names a stalled rank, so it goes first. This timeout is left to catch a hung GPU.
  options->timeout = plan.timeout + std::chrono::minutes(1);
  options->global_ranks_in_group.resize(plan.size);
  std::iota(options->global_ranks_in_group.begin(), options->global_ranks_in_group.end(),
            plan.first);
  c10::intrusive_ptr<c10d::Backend> backend =
      c10::make_intrusive<ProcessGroup>(plan.store, plan.rank, plan.size, options);
  backend->setBoundDeviceId(device);

  // NCCL connects with calls that wait for the whole device. That can deadlock once another group's
  // kernel is in flight, so it happens now.
  std::vector<at::Tensor> probe = {at::zeros({1}, at::TensorOptions(device))};
  backend->allreduce(probe)->wait();
  c10::cuda::device_synchronize();
  return backend;
}

}  // namespace swav::gpu
