#pragma once

#include <optional>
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

// Call this on a GPU. Batch norm with nothing to synchronise then takes the stock path (cuDNN),
// unless the fused kernel is timed as faster on activations of type `race_in`. A run that must be
// repeatable passes no type, and nothing is timed. Returns whether the fused kernel was chosen.
bool choose_batch_norm(c10::Device device, std::optional<c10::ScalarType> race_in);

}  // namespace swav::ops
