#include "tests/placement/stand_in.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <set>
#include <string_view>
#include <utility>

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <torch/library.h>

#include "tests/placement/host_views.h"
#include "tests/placement/runtime.h"

namespace swav::test {
namespace {

using Operator = c10::OperatorHandle;

std::mutex waits_mutex;
Waits waits;
std::map<std::string, int> launches;
int autotuned = 0;

void note(std::vector<std::string> Waits::* kind, std::string_view operation) {
  const std::scoped_lock lock(waits_mutex);
  (waits.*kind).emplace_back(operation);
}

std::string_view name_of(const Operator& op) {
  return std::string_view(op.schema().name()).substr(std::string_view("aten::").size());
}

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

// Replaces each tensor in a value, which may be a list, by `change(tensor)`.
template <typename Change>
void change_tensors(c10::IValue& value, Change change) {
  if (value.isTensor()) {
    value = change(value.toTensor());
  } else if (value.isList()) {
    auto list = value.toList().copy();
    for (size_t i = 0; i < list.size(); ++i) {
      if (list.get(i).isTensor()) list.set(i, change(list.get(i).toTensor()));
    }
    value = list;
  }
}

// CUDA passes a CPU tensor without dimensions by value to most element-wise kernels and to fills.
bool passes_by_value(const Operator& op, const c10::Argument& argument, const at::Tensor& tensor) {
  if (tensor.dim() > 0 || (argument.alias_info() && argument.alias_info()->isWrite())) return false;
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return true;
  if (op.hasTag(at::Tag::pointwise)) return !starts_with_any(name_of(op), {"clamp", "addc"});
  return argument.name() == "value" || argument.name() == "values";
}

void apply_cuda_rules(const Operator& op, const c10::Argument& argument, const at::Tensor& tensor) {
  const std::string_view name = name_of(op);
  const bool is_index = argument.name() == "indices" && starts_with_any(name, {"index", "_index"});
  if (tensor.is_privateuseone()) {
    const bool is_mask = is_index && tensor.scalar_type() == at::kBool;
    const bool is_fill_value =
        argument.name() == "value" && starts_with_any(name, {"masked_fill", "index_fill"});
    if (is_mask || is_fill_value) note(&Waits::reads, name);
  } else if (is_index) {
    note(&Waits::blocking_copies, name);
  } else {
    TORCH_CHECK(passes_by_value(op, argument, tensor),
                "Expected all tensors to be on the same device, but ", argument.name(), " of ",
                name, " is on ", tensor.device());
  }
}

bool always_reads(const Operator& op) {
  const std::string_view name = name_of(op);
  // LAPACK-like routines read a status back.
  return op.hasTag(at::Tag::data_dependent_output) ||
         (op.hasTag(at::Tag::dynamic_output_shape) && name != "index") ||
         starts_with_any(name, {"_linalg_", "_unique", "unique", "histc"});
}

void count_launches(std::string_view operation, int count) {
  const std::scoped_lock lock(waits_mutex);
  if (operation == "convolution" && at::globalContext().benchmarkCuDNN()) ++autotuned;
  if (count > 0) launches[std::string(operation)] += count;
}

int launches_of(const Operator& op, const torch::jit::Stack& stack) {
  if (name_of(op) == "convolution_backward") {
    const c10::List<bool> wanted = stack.back().toBoolList();
    return wanted.get(0) + wanted.get(1) + wanted.get(2);
  }
  const bool is_view = std::ranges::any_of(op.schema().returns(), [](const c10::Argument& result) {
    return result.alias_info() && !result.alias_info()->isWrite();
  });
  return is_view || starts_with_any(name_of(op), {"empty", "resize", "set_"}) ? 0 : 1;
}

// Appends each new operation, with the types of its tensors on the device, to the file
// $SWAV_TEST_OPERATIONS, which `scripts/check cuda-build` holds against CUDA's own dispatcher.
void record(const Operator& op, c10::ArrayRef<c10::IValue> arguments) {
  static const char* const file = std::getenv("SWAV_TEST_OPERATIONS");
  if (!file) return;
  std::string line = c10::toString(op.operator_name());
  for (c10::IValue value : arguments) {
    change_tensors(value, [&](const at::Tensor& tensor) {
      const std::string type =
          tensor.is_privateuseone()
              ? " " + std::string(c10::getDtypeNames(tensor.scalar_type()).first)
              : "";
      if (!line.ends_with(type)) line += type;
      return tensor;
    });
  }
  const std::scoped_lock lock(waits_mutex);
  static std::set<std::string> seen;
  if (seen.insert(line).second) std::ofstream(file, std::ios::app) << line + '\n';
}

void run_on_host(const Operator& op, torch::jit::Stack* stack) {
  record(op, torch::jit::last(*stack, op.schema().arguments().size()));
  count_launches(name_of(op), launches_of(op, *stack));
  if (always_reads(op)) note(&Waits::reads, name_of(op));
  HostViews views;
  auto value = stack->end() - std::ssize(op.schema().arguments());
  for (const c10::Argument& argument : op.schema().arguments()) {
    TORCH_CHECK(!value->isGenerator(), name_of(op), " got a CPU generator for the device");
    if (value->isDevice()) *value = at::Device(at::kCPU);
    change_tensors(*value++, [&](const at::Tensor& tensor) {
      if (tensor.defined()) apply_cuda_rules(op, argument, tensor);
      return views.to_host(tensor);
    });
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  views.write_back();
  for (value = stack->end() - std::ssize(op.schema().returns()); value != stack->end(); ++value)
    change_tensors(*value, [&](const at::Tensor& tensor) { return views.to_device(tensor); });
}

at::Tensor copy_from(const at::Tensor& source, const at::Tensor& target, bool non_blocking) {
  count_launches("copy_", 1);
  if (target.is_cpu()) {
    note(&Waits::reads, "copy_");
  } else if (source.is_cpu() && !(non_blocking && is_pinned(source.storage().data()))) {
    note(&Waits::blocking_copies, "copy_");
  }
  HostViews views;
  views.to_host(target).copy_(views.to_host(source));
  return target;
}

void record_stream(at::Tensor&, at::Stream) {}

// Like CUDA's, it never stores the attention matrix.
at::Tensor attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                  const std::optional<at::Tensor>& mask, double dropout, bool is_causal,
                  std::optional<double> scale, bool /*groups_queries*/) {
  TORCH_CHECK(query.size(2) > 1 || !at::globalContext().userEnabledCuDNNSDP(),
              "cuDNN's attention cannot be trusted with one query");
  return std::get<0>(at::_scaled_dot_product_flash_attention_for_cpu(query, key, value, dropout,
                                                                     is_causal, mask, scale));
}

// Registering for each CPU kernel, where a catch-all fallback would lose to generic decompositions,
// makes the operations that arrive here the ones that would arrive at CUDA's kernels.
torch::Library* register_kernels() {
  auto* library = new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::PrivateUse1,
                                     __FILE__, __LINE__);
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (!name.name.starts_with("aten::")) continue;
    const bool is_convolution =
        name.name == "aten::convolution" || name.name == "aten::convolution_backward";
    if (is_convolution || dispatcher.findOp(name)->hasKernelForDispatchKey(c10::DispatchKey::CPU)) {
      library->impl(c10::toString(name).c_str(),
                    torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
    }
  }
  library->impl("_copy_from", &copy_from);
  library->impl("record_stream", &record_stream);
  static auto* composite = new torch::Library(
      torch::Library::IMPL, "aten", c10::DispatchKey::AutogradPrivateUse1, __FILE__, __LINE__);
  composite->impl("scaled_dot_product_attention", &attend);
  return library;
}

}  // namespace

at::Device stand_in() {
  [[maybe_unused]] static const torch::Library* const installed = [] {
    // The device is given strided 1x1 filters, whose gradient overruns a buffer in oneDNN.
    at::globalContext().setUserEnabledMkldnn(false);
    install_runtime();
    return register_kernels();
  }();
  return {at::kPrivateUse1, 0};
}

Waits take_waits() {
  const std::scoped_lock lock(waits_mutex);
  return std::exchange(waits, {});
}

int take_autotuned_convolutions() {
  const std::scoped_lock lock(waits_mutex);
  return std::exchange(autotuned, 0);
}

std::map<std::string, int> take_launches() {
  const std::scoped_lock lock(waits_mutex);
  return std::exchange(launches, {});
}

}  // namespace swav::test
