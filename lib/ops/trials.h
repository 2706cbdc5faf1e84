#pragma once

#include <functional>
#include <string>
#include <vector>

#include <c10/core/Device.h>

#include "ops/backend.h"

// Seeded calls of the operations, for the self-check and the benchmark. Trials made with the same
// arguments have the same inputs on every device, and leave the global random state alone.
namespace swav::ops {

struct Trial {
  std::string shape;
  double bytes;      // What the fused passes must read and write.
  double tolerance;  // For relative_difference between two bodies.
  std::function<std::vector<at::Tensor>()> run;
};

// Between them, these reach every variant of the kernel.
std::vector<Trial> small_trials(Kernel kernel, c10::Device device);

// At the size of a ResNet-50 SwAV run.
Trial full_trial(Kernel kernel, c10::Device device);

// Forward and backward on [N, C, H, W], with a ReLU. With a residual, the output has a branch too.
Trial batch_norm_trial(at::IntArrayRef sizes, at::ScalarType type, bool residual,
                       c10::Device device);

std::vector<at::Tensor> run_on(Insist::Body body, const Trial& trial);

// The largest difference in any tensor as a share of its largest expected value; infinite for NaN.
double relative_difference(const std::vector<at::Tensor>& got, const std::vector<at::Tensor>& want);

// Seconds a call, with the device's queue drained before and after. Call `work` once beforehand.
double time_call(const std::function<void()>& work, c10::Device device);

struct Timing {
  double median_seconds = 0;
  double spread = 0;  // The interquartile range, as a share of the median.
};

struct KernelTiming {
  std::string name;   // sinkhorn, swapped_loss, larc_sgd, batch_norm or normalise
  std::string shape;  // In words.
  Timing fused;
  Timing twin;
  double bytes = 0;  // What the fused passes must read and write.
  double error = 0;  // The largest difference from the twin, as a share of the largest value.
  bool matches = false;

  double speedup() const { return twin.median_seconds / fused.median_seconds; }
};

struct KernelBenchmark {
  double copy_bytes_per_second = 0;  // Read plus written, by a large copy on the device.
  std::vector<KernelTiming> kernels;
};

// Checks and times every fused kernel against its twin, at the sizes of a ResNet-50 SwAV run.
KernelBenchmark benchmark_kernels(c10::Device device, int samples);

// A Markdown table with a row for each kernel.
std::string to_table(const KernelBenchmark& benchmark);

}  // namespace swav::ops
