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
  std::string name;  // The kernel's, but larc_sgd for the optimiser.
  std::string shape;
  Timing fused;
  Timing reference;
  double bytes = 0;  // What the fused passes must read and write.
  double error = 0;  // The largest difference from the reference, over the largest value.
  bool matches = false;

  double speedup() const { return reference.median_seconds / fused.median_seconds; }
};

struct KernelBenchmark {
  double copy_bytes_per_second = 0;  // Read plus written, by a large copy on the device.
  std::vector<KernelTiming> kernels;
};

// Checks and times each of the device's fused kernels against its reference, at full size.
KernelBenchmark benchmark_kernels(c10::Device device, int samples);

// A Markdown table with a row for each kernel.
std::string to_table(const KernelBenchmark& benchmark);

}  // namespace swav::ops
