#pragma once

#include <string>
#include <vector>

#include <c10/core/Device.h>

// Each Kernel is fused for the CPU, for CUDA or for both. Elsewhere its reference implementation
// runs, which is made of stock ATen operations. Both make the same collectives, so ranks may choose
// differently. The choice holds for the process: make it before any other thread computes.

namespace swav::ops {

// Makes every operation run its reference implementation.
void force_references(bool forced);

// Compares each fused kernel on `device` with its reference, on small inputs, and returns the names
// of those that differ or fail to run. They are disabled from then on. A later call for the same
// kind of device does nothing.
std::vector<std::string> self_check(c10::Device device);

}  // namespace swav::ops
