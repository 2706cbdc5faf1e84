#include "ops/kernel_choice.h"

#include <algorithm>

#include "ops/trials.h"

namespace swav::ops {
namespace {

// The twins run on the CPU: on a GPU, loading their many stock kernels would take most of the time.
bool matches_twin(Kernel kernel, c10::Device device) {
  const std::vector<Trial> trials = small_trials(kernel, device);
  const std::vector<Trial> references = small_trials(kernel, at::kCPU);
  for (size_t i = 0; i < trials.size(); ++i) {
    const std::vector<at::Tensor> want = run_on(Insist::on_twins, references[i]);
    try {
      const std::vector<at::Tensor> got = run_on(Insist::on_fused, trials[i]);
      if (relative_difference(got, want) > trials[i].tolerance) return false;
    } catch (const std::exception&) {
      return false;  // Such as a build without code for this card.
    }
  }
  return true;
}

double best_seconds(Insist::Body body, const Trial& trial, c10::Device device) {
  const auto work = [&] { run_on(body, trial); };
  work();
  return std::min(time_call(work, device), time_call(work, device));
}

bool wins_race(c10::Device device, c10::ScalarType type) {
  const int64_t images = device.is_cpu() ? 1 : 64;
  double lead = 0;
  // A ResNet-50 block has two narrow layers, and a wide one with the residual.
  for (const bool wide : {false, true}) {
    const Trial trial = batch_norm_trial({images, wide ? 256 : 64, 56, 56}, type, wide, device);
    lead += (wide ? 1 : 2) * (best_seconds(Insist::on_twins, trial, device) -
                              best_seconds(Insist::on_fused, trial, device));
  }
  return lead > 0;
}

}  // namespace

std::vector<std::string> self_check(c10::Device device) {
  std::vector<std::string> mismatched;
  for (const Kernel kernel : all_kernels) {
    if (!fused(kernel, device) || matches_twin(kernel, device)) continue;
    backend(device.type()).mismatched.at(static_cast<size_t>(kernel)) = true;
    mismatched.emplace_back(name_of(kernel));
  }
  return mismatched;
}

bool choose_batch_norm(c10::Device device, c10::ScalarType type, bool is_repeatable) {
  const bool is_fused = fused(Kernel::batch_norm, device) &&
                        (type == at::kBFloat16 || (!is_repeatable && wins_race(device, type)));
  backend(device.type()).stock_batch_norm = !is_fused;
  return is_fused;
}

}  // namespace swav::ops
