#pragma once

#include <functional>
#include <string>
#include <vector>

#include <c10/core/Device.h>

#include "ops/backend.h"

// Seeded test cases of the operations, for the self-check and the benchmark. Trials made with the
// same arguments have the same inputs on every device, and leave the global random state alone.
namespace swav::ops {

struct Trial {
  std::string shape;
  double bytes;      // What the fused passes must read and write.
  double tolerance;  // For relative_difference between implementations.
  std::function<std::vector<at::Tensor>()> run;
};

// Between them, these reach every variant of the kernel.
std::vector<Trial> small_trials(Kernel kernel, c10::Device device);

// At the size that it has in a run on a ResNet-50 or a ViT-S.
Trial full_trial(Kernel kernel, c10::Device device);

// Forward and backward on [N, C, H, W], with a ReLU. With a residual, the output has a branch too.
Trial batch_norm_trial(at::IntArrayRef sizes, at::ScalarType type, bool residual,
                       c10::Device device);

std::vector<at::Tensor> run_on(BodyOverride::Body body, const Trial& trial);

// The largest difference in any tensor as a share of its largest expected value; infinite for NaN.
double relative_difference(const std::vector<at::Tensor>& got, const std::vector<at::Tensor>& want);

}  // namespace swav::ops
