#include "ops/kernel_choice.h"

#include "ops/check/trials.h"

namespace swav::ops {
namespace {

// The references run on the CPU: on a GPU, loading their many kernels would take most of the time.
bool matches_reference(Kernel kernel, c10::Device device) {
  const std::vector<Trial> trials = small_trials(kernel, device);
  const std::vector<Trial> references = small_trials(kernel, at::kCPU);
  for (size_t i = 0; i < trials.size(); ++i) {
    const std::vector<at::Tensor> want = run_on(BodyOverride::on_reference, references[i]);
    try {
      const std::vector<at::Tensor> got = run_on(BodyOverride::on_fused, trials[i]);
      if (relative_difference(got, want) > trials[i].tolerance) return false;
    } catch (const std::exception&) {
      return false;  // Such as a build without code for this GPU.
    }
  }
  return true;
}

}  // namespace

std::vector<std::string> self_check(c10::Device device) {
  std::vector<std::string> mismatched;
  Backend& own = backend(device.type());
  if (own.is_checked) return mismatched;
  for (const Kernel kernel : all_kernels) {
    if (!fused(kernel, device) || matches_reference(kernel, device)) continue;
    own.mismatched.at(static_cast<size_t>(kernel)) = true;
    mismatched.emplace_back(name_of(kernel));
  }
  own.is_checked = true;
  return mismatched;
}

}  // namespace swav::ops
