#pragma once

#include "gpu/gpu.h"

namespace swav::gpu {

// LibTorch's NCCL version, with a remedy if this library was compiled for an older one.
std::string nccl_summary();

c10::intrusive_ptr<c10d::Backend> open_nccl(const GroupPlan& plan, c10::Device device);

}  // namespace swav::gpu
