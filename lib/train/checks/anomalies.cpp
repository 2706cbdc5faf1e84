#include "train/checks/anomalies.h"

#include <algorithm>

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include "base/error.h"

namespace swav::train {
namespace {

// Autograd's own detection sees only the backward pass, so this watches the forward one.
struct Watch {
  int depth = 0;  // An operation's inner ones may handle memory that is not yet filled.
  bool had_nan = false;
  bool has_reached_backward = false;
  std::string culprit;
};

thread_local Watch vigil;

bool has_nan(const c10::IValue& value) {
  if (value.isTensorList()) return std::ranges::any_of(value.toListRef(), has_nan);
  if (!value.isTensor() || !value.toTensor().defined() || !value.toTensor().is_floating_point())
    return false;
  const at::DisableRecordFunctionGuard unwatched;
  return value.toTensor().detach().isnan().any().item<bool>();
}

std::unique_ptr<at::ObserverContext> before_operation(const at::RecordFunction& call) {
  if (vigil.depth++ > 0) return nullptr;
  vigil.has_reached_backward |= call.scope() == at::RecordScope::BACKWARD_FUNCTION;
  vigil.had_nan = std::ranges::any_of(call.inputs(), has_nan);
  return nullptr;
}

// Fresh memory holds anything, and the bytes of unknown targets are viewed as NaN.
bool computes(std::string_view name) {
  return name.find("empty") == std::string_view::npos && name != "aten::view";
}

void after_operation(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  const std::string_view name = call.name();
  if (--vigil.depth > 0 || vigil.had_nan || vigil.has_reached_backward || !vigil.culprit.empty() ||
      !computes(name))
    return;
  if (std::ranges::any_of(call.outputs(), has_nan)) vigil.culprit = name;
}

}  // namespace

at::Tensor watching_for_nan(const std::function<at::Tensor()>& passes, int64_t step) {
  vigil = {};
  const torch::autograd::DetectAnomalyGuard detection;
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(before_operation, after_operation)
                                     .needsInputs(true)
                                     .needsOutputs(true));
  const std::unique_ptr<const at::CallbackHandle, void (*)(const at::CallbackHandle*)> removal(
      &handle, [](const at::CallbackHandle* own) { at::removeCallback(*own); });
  at::Tensor loss;
  std::string backward;
  try {
    loss = passes();
  } catch (const std::exception& error) {
    backward = error.what();
    if (backward.find("returned nan") == std::string::npos) throw;
  }
  if (!vigil.culprit.empty())
    throw Error("step {}: {} made the first NaN, in the forward pass (debug.anomalies)", step,
                vigil.culprit);
  if (!backward.empty())
    throw Error("step {}: the first NaN came in the backward pass (debug.anomalies): {}", step,
                backward.substr(0, backward.find('\n')));
  return loss;
}

}  // namespace swav::train
