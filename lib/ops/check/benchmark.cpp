#include "ops/check/benchmark.h"

#include <algorithm>

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include "base/stopwatch.h"
#include "ops/check/trials.h"

namespace swav::ops {
namespace {

// Seconds a call, with the device's queue drained before and after. Call `work` once beforehand.
double time_call(const std::function<void()>& work, c10::Device device) {
  // A GPU gets several calls in a row, as in training, so that launching overlaps running.
  const int calls = device.is_cpu() ? 1 : 10;
  const at::Tensor marker = at::empty({1}, at::device(device).dtype(at::kByte));
  marker.cpu();
  const Stopwatch watch;
  for (int call = 0; call < calls; ++call) work();
  marker.cpu();
  return watch.seconds() / calls;
}

Timing summarise(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const size_t count = seconds.size();
  const double median = seconds[count / 2];
  return {median, (seconds[count - 1 - count / 4] - seconds[count / 4]) / median};
}

double copy_bandwidth(c10::Device device, int samples) {
  const int64_t count = (device.is_cpu() ? 32 : 128) << 20;  // Well beyond any cache.
  const at::Tensor from = at::zeros({count}, at::device(device).dtype(at::kFloat));
  const at::Tensor to = from.clone();
  std::vector<double> seconds(samples);
  std::ranges::generate(seconds, [&] { return time_call([&] { to.copy_(from); }, device); });
  return 2 * static_cast<double>(from.nbytes()) / summarise(seconds).median_seconds;
}

KernelTiming time_kernel(Kernel kernel, c10::Device device, int samples) {
  // Each body has a trial of its own, because a step changes the optimiser's. The check warms up.
  const Trial fused_trial = full_trial(kernel, device);
  const Trial reference_trial = full_trial(kernel, device);
  const double error = relative_difference(run_on(BodyOverride::on_fused, fused_trial),
                                           run_on(BodyOverride::on_reference, reference_trial));
  std::vector<double> fused_seconds;
  std::vector<double> reference_seconds;
  for (int sample = 0; sample < samples; ++sample) {
    fused_seconds.push_back(
        time_call([&] { run_on(BodyOverride::on_fused, fused_trial); }, device));
    reference_seconds.push_back(
        time_call([&] { run_on(BodyOverride::on_reference, reference_trial); }, device));
  }
  return {.name = kernel == Kernel::optimiser ? "larc_sgd" : name_of(kernel),
          .shape = fused_trial.shape,
          .fused = summarise(fused_seconds),
          .reference = summarise(reference_seconds),
          .bytes = fused_trial.bytes,
          .error = error,
          .matches = error <= fused_trial.tolerance};
}

std::string format_timing(const Timing& timing) {
  return fmt::format("{:.3f} ({:.0f}%)", timing.median_seconds * 1e3, timing.spread * 100);
}

}  // namespace

KernelBenchmark benchmark_kernels(c10::Device device, int samples) {
  TORCH_CHECK(samples > 0, "the benchmark needs at least one sample, got ", samples);
  TORCH_CHECK(backend(device.type()).bodies, "this build has no fused kernels for ", device);
  KernelBenchmark benchmark{.copy_bytes_per_second = copy_bandwidth(device, samples)};
  for (const Kernel kernel : all_kernels) {
    // One that has failed its self-check is timed too, so that the table shows by how much.
    const BodyOverride override_body(BodyOverride::on_fused);
    if (fused(kernel, device)) benchmark.kernels.push_back(time_kernel(kernel, device, samples));
  }
  return benchmark;
}

std::string to_table(const KernelBenchmark& benchmark) {
  std::string table = fmt::format(
      "| Kernel | Shape | Fused ms (spread) | Reference ms (spread) | Speed-up | GB/s | "
      "Of a copy's {:.0f} GB/s | Result |\n|---|---|--:|--:|--:|--:|--:|---|\n",
      benchmark.copy_bytes_per_second / 1e9);
  for (const KernelTiming& kernel : benchmark.kernels) {
    const double rate = kernel.bytes / kernel.fused.median_seconds;
    table += fmt::format("| {} | {} | {} | {} | {:.1f}x | {:.0f} | {:.0f}% | {} ({:.0e}) |\n",
                         kernel.name, kernel.shape, format_timing(kernel.fused),
                         format_timing(kernel.reference), kernel.speedup(), rate / 1e9,
                         100 * rate / benchmark.copy_bytes_per_second,
                         kernel.matches ? "matches" : "DIFFERS", kernel.error);
  }
  return table;
}

}  // namespace swav::ops
