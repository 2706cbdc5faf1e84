#pragma once

#include <string>
#include <vector>

#include <c10/core/Device.h>

namespace swav::ops {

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
