#pragma once

#include "gpu/gpu.h"

namespace swav::gpu {

// That of LibTorch, and what is wrong if this library was compiled with an older one.
std::string nccl_summary();

c10::intrusive_ptr<c10d::Backend> open_nccl(const GroupPlan& plan, c10::Device device);

}  // namespace swav::gpu
