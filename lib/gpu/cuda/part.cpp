#include <cstdlib>

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "gpu/cuda/nccl.h"
#include "kernels/bodies.h"

namespace swav::gpu {
namespace {

class Runtime final : public Cuda {
 public:
  int version() const override { return CUDART_VERSION; }
  std::string nccl_version() const override { return nccl_summary(); }
  std::string torch_build() const override { return at::detail::getCUDAHooks().showConfig(); }

  int count() const override {
    int cards = 0;
    if (cudaGetDeviceCount(&cards) == cudaSuccess) return cards;
    cudaGetLastError();  // Clears it.
    return 0;
  }

  std::string why_none() const override {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver > 0 && driver / 1000 < version() / 1000) {
      return c10::str("the driver is for CUDA ", driver / 1000, " and this PyTorch needs ",
                      version() / 1000,
                      "; update it, or use torch 2.10 from pip, or scripts/build --cuda12");
    }
    int cards = 0;
    const cudaError_t status = cudaGetDeviceCount(&cards);
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return c10::str("CUDA says \"", cudaGetErrorString(status),
                    "\"; check nvidia-smi and CUDA_VISIBLE_DEVICES, which is ",
                    visible ? c10::str('"', visible, '"') : "unset");
  }

  Card properties(int index) const override {
    cudaDeviceProp card{};
    C10_CUDA_CHECK(cudaGetDeviceProperties(&card, index));
    return {.name = card.name,
            .uuid = {std::begin(card.uuid.bytes), std::end(card.uuid.bytes)},
            .compute_capability = card.major * 10 + card.minor,
            .bytes = static_cast<int64_t>(card.totalGlobalMem)};
  }

  void select(int index) const override {
    c10::cuda::set_device(static_cast<c10::DeviceIndex>(index));
  }

  const kernels::Bodies& bodies() const override { return bodies_; }

  void* current_stream(int index) const override {
    return c10::cuda::getCurrentCUDAStream(static_cast<c10::DeviceIndex>(index)).stream();
  }

  c10::intrusive_ptr<c10d::Backend> connect_nccl(const GroupPlan& plan,
                                                 c10::Device device) const override {
    return open_nccl(plan, device);
  }

 private:
  kernels::Bodies bodies_ = kernels::cuda_bodies();
};

}  // namespace
}  // namespace swav::gpu

const swav::gpu::Cuda* swav_cuda() {
  static const swav::gpu::Runtime runtime;
  return &runtime;
}
