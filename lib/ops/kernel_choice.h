#pragma once

#include <string>
#include <vector>

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

// Each Kernel has a fused body for the CPU, one for CUDA, and a twin made of
// stock ATen operations, which other devices run. Both bodies make the same collectives, so ranks
// may choose differently. The choice holds for the process: make it before any other thread
// computes.

namespace swav::ops {

// Makes every operation run its twin, or lifts that.
void force_twins(bool forced);

// Compares each fused kernel on `device` with its twin, on small inputs, and returns the names of
// those that differ or fail to run. They run their twins from then on.
std::vector<std::string> self_check(c10::Device device);

// Call this on a GPU, for activations of `type`. In bfloat16 the fused batch norm always runs,
// since the stock one is not cuDNN's there. Otherwise batch norm with nothing to synchronise takes
// the stock path, unless the fused kernel is timed as faster; a run that must be repeatable times
// nothing. Returns whether the fused kernel was chosen.
bool choose_batch_norm(c10::Device device, c10::ScalarType type, bool is_repeatable);

}  // namespace swav::ops
