#include "train/checks/anomalies.h"

#include <algorithm>

#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/anomaly_mode.h>

#include "base/error.h"

namespace swav::train {
namespace {

// Autograd's own detection sees only the backward pass, so this watches the forward one.
struct NanWatch {
  int depth = 0;  // Nested operations may handle uninitialised memory.
  bool had_nan = false;
  bool has_reached_backward = false;
  std::string first_source;
};

thread_local NanWatch nan_watch;

bool has_nan(const c10::IValue& value) {
  if (value.isTensorList()) return std::ranges::any_of(value.toListRef(), has_nan);
  if (!value.isTensor() || !value.toTensor().defined() || !value.toTensor().is_floating_point())
    return false;
  const at::DisableRecordFunctionGuard unwatched;
  return value.toTensor().detach().isnan().any().item<bool>();
}

std::unique_ptr<at::ObserverContext> before_operation(const at::RecordFunction& call) {
  if (nan_watch.depth++ > 0) return nullptr;
  nan_watch.has_reached_backward |= call.scope() == at::RecordScope::BACKWARD_FUNCTION;
  nan_watch.had_nan = std::ranges::any_of(call.inputs(), has_nan);
  return nullptr;
}

// Uninitialised memory may hold NaN, and so does a float view of missing targets.
bool computes(std::string_view name) {
  return name.find("empty") == std::string_view::npos && name != "aten::view";
}

void after_operation(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
  const std::string_view name = call.name();
  if (--nan_watch.depth > 0 || nan_watch.had_nan || nan_watch.has_reached_backward ||
      !nan_watch.first_source.empty() || !computes(name))
    return;
  if (std::ranges::any_of(call.outputs(), has_nan)) nan_watch.first_source = name;
}

}  // namespace

at::Tensor detect_nan(const std::function<at::Tensor()>& passes, int64_t step) {
  nan_watch = {};
  const torch::autograd::DetectAnomalyGuard detection;
  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(before_operation, after_operation)
                                     .needsInputs(true)
                                     .needsOutputs(true));
  const auto removal = c10::make_scope_exit([&] { at::removeCallback(handle); });
  at::Tensor loss;
  std::string backward;
  try {
    loss = passes();
  } catch (const std::exception& error) {
    backward = error.what();
    if (backward.find("returned nan") == std::string::npos) throw;
  }
  if (!nan_watch.first_source.empty())
    throw Error("step {}: {} made the first NaN, in the forward pass (debug.anomalies)", step,
                nan_watch.first_source);
  if (!backward.empty())
    throw Error("step {}: the first NaN came in the backward pass (debug.anomalies): {}", step,
                backward.substr(0, backward.find('\n')));
  return loss;
}

}  // namespace swav::train
