#include "ops/optimiser.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include <ATen/ops/empty.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

bool same_layout(const at::Tensor& a, const at::Tensor& b) {
  if (a.sizes() != b.sizes()) return false;
  for (int64_t axis = 0; axis < a.dim(); ++axis) {
    if (a.numel() > 0 && a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

void require_like(const at::Tensor& weight, const at::Tensor& tensor, c10::Device device,
                  const char* role) {
  TORCH_CHECK(tensor.defined(), "the optimiser needs a ", role, " for every parameter");
  TORCH_CHECK(tensor.scalar_type() == at::kFloat && tensor.device() == device &&
                  tensor.is_non_overlapping_and_dense() && same_layout(weight, tensor),
              "the optimiser needs a dense float32 ", role, " ", weight.sizes(), " with strides ",
              weight.strides(), " on ", device, ", got ", tensor.scalar_type(), " ", tensor.sizes(),
              " with strides ", tensor.strides(), " on ", tensor.device());
}

at::Tensor device_scalar(const at::Tensor& tensor, c10::Device device, const char* role) {
  TORCH_CHECK(
      tensor.numel() == 1 && tensor.scalar_type() == at::kFloat && tensor.device() == device,
      "the optimiser needs its ", role, " as a float32 scalar on ", device, ", got ",
      tensor.scalar_type(), " ", tensor.sizes(), " on ", tensor.device());
  return tensor.detach().view(at::IntArrayRef{});
}

// From pinned memory a copy does not make the host wait.
template <typename T>
at::Tensor upload(const std::vector<T>& items, c10::Device device) {
  const at::Tensor bytes = at::empty({static_cast<int64_t>(items.size() * sizeof(T))},
                                     at::dtype(at::kByte).pinned_memory(device.is_cuda()));
  std::memcpy(bytes.data_ptr(), items.data(), bytes.nbytes());
  return bytes.to(device, at::kByte, /*non_blocking=*/true);
}

kernels::Rule kernel_rule(const UpdateRule& rule) {
  const Larc larc = rule.larc.value_or(Larc{});
  return {.adam = rule.kind != UpdateRule::Kind::sgd,
          .decoupled_decay = rule.kind == UpdateRule::Kind::adamw,
          .nesterov = rule.nesterov,
          .larc_clips = larc.clip,
          .momentum = static_cast<float>(rule.momentum),
          .one_minus_beta1 = static_cast<float>(1 - rule.beta1),
          .one_minus_beta2 = static_cast<float>(1 - rule.beta2),
          .epsilon = static_cast<float>(rule.epsilon),
          .trust = static_cast<float>(larc.trust),
          .max_gradient_norm = static_cast<float>(rule.max_gradient_norm.value_or(INFINITY))};
}

}  // namespace

// The parameters that are not frozen, sharded ones first, and the kernels' description of them.
struct Optimiser::Tables {
  std::vector<bool> frozen;
  std::vector<Active> active;
  int64_t sharded = 0;
  at::Tensor slots;
  at::Tensor chunks;
  at::Tensor arrivals;

  Tables(const Optimiser& optimiser, const std::vector<bool>& flags) : frozen(flags) {
    const at::Tensor& counts = optimiser.step_counts_;
    for (size_t i = 0; i < optimiser.parameters_.size(); ++i) {
      if (!frozen.empty() && frozen[i]) continue;
      active.push_back({optimiser.parameters_[i],
                        counts.defined() ? counts[static_cast<int64_t>(i)] : at::Tensor()});
    }
    const auto is_sharded = [](const Active& each) { return each.parameter.sharded; };
    sharded = std::ranges::stable_partition(active, is_sharded).begin() - active.begin();
  }

  void build(c10::Device device) {
    std::vector<kernels::Slot> slot_list;
    std::vector<kernels::Chunk> chunk_list;
    for (const auto& [parameter, step_count] : active) {
      const auto slot = static_cast<int32_t>(slot_list.size());
      slot_list.push_back({.weight = floats(parameter.weight),
                           .gradient = floats(parameter.gradient),
                           .first_moment = floats(parameter.first_moment),
                           .second_moment = floats(parameter.second_moment),
                           .step_count = static_cast<int64_t*>(memory(step_count)),
                           .size = parameter.weight.numel(),
                           .first_chunk = std::ssize(chunk_list),
                           .lr_multiplier = static_cast<float>(parameter.lr_multiplier),
                           .weight_decay = static_cast<float>(parameter.weight_decay),
                           .larc = parameter.larc});
      for (int32_t i = 0; i < kernels::Chunk::count_for(parameter.weight.numel()); ++i) {
        chunk_list.push_back({slot, i});
      }
    }
    slots = upload(slot_list, device);
    chunks = upload(chunk_list, device);
    arrivals = upload(std::vector<uint32_t>(active.size()), device);
  }

  at::Tensor step(const kernels::OptimiserBody& body, const UpdateRule& rule, Rates rates,
                  const at::Tensor& loss_scale, const at::Tensor& veto, const dist::Group& group) {
    Launch launch(veto.device());
    if (!slots.defined()) build(veto.device());
    const int64_t count = std::ssize(active);
    const at::Tensor squares = at::empty({1 + count, 2}, veto.options());
    const at::Tensor factors = slots.new_empty({count * int64_t{sizeof(kernels::Factors)}});
    at::Tensor accepted = at::empty({}, veto.options().dtype(at::kBool));
    const kernels::OptimiserStep job{
        .slots = static_cast<const kernels::Slot*>(slots.data_ptr()),
        .chunks = static_cast<const kernels::Chunk*>(chunks.data_ptr()),
        .slot_count = static_cast<int>(count),
        .chunk_count = static_cast<int>(chunks.nbytes() / sizeof(kernels::Chunk)),
        .rule = kernel_rule(rule),
        .lr = static_cast<float>(rates.lr),
        .decay_factor = static_cast<float>(rates.decay_factor),
        .loss_scale = floats(loss_scale),
        .veto = floats(veto),
        .arrivals = static_cast<uint32_t*>(arrivals.data_ptr()),
        .squares = floats(squares),
        .factors = static_cast<kernels::Factors*>(factors.data_ptr()),
        .accepted = accepted.data_ptr<bool>()};
    body.measure(launch, job);
    if (sharded > 0 && group.is_connected()) group.sum(squares.narrow(0, 0, 1 + sharded));
    body.decide(launch, job);
    body.update(launch, job);
    for (const Active& each : active) each.parameter.weight.unsafeGetTensorImpl()->bump_version();
    return accepted;
  }
};

Optimiser::Optimiser(std::vector<Parameter> parameters, const UpdateRule& rule,
                     at::Tensor step_counts)
    : parameters_(std::move(parameters)), rule_(rule) {
  TORCH_CHECK(!parameters_.empty(), "the optimiser needs at least one parameter");
  const c10::Device device = parameters_.front().weight.device();
  const bool adam = rule.kind != UpdateRule::Kind::sgd;
  for (Parameter& parameter : parameters_) {
    require_like(parameter.weight, parameter.weight, device, "weight");
    require_like(parameter.weight, parameter.gradient, device, "gradient");
    require_like(parameter.weight, parameter.first_moment, device, "first moment");
    if (adam) require_like(parameter.weight, parameter.second_moment, device, "second moment");
    parameter.weight = parameter.weight.detach();
    parameter.larc = parameter.larc && rule.larc;
  }
  if (!adam) return;
  TORCH_CHECK(step_counts.defined() && step_counts.scalar_type() == at::kLong &&
                  step_counts.sizes().equals(std::ssize(parameters_)) &&
                  step_counts.device() == device,
              "Adam needs int64 step counts [", parameters_.size(), "] on ", device);
  step_counts_ = std::move(step_counts);
}

Optimiser::~Optimiser() = default;

at::Tensor Optimiser::step(Rates rates, const std::vector<bool>& frozen,
                           const at::Tensor& loss_scale, const at::Tensor& veto,
                           const dist::Group& group) {
  TORCH_CHECK(frozen.empty() || frozen.size() == parameters_.size(), "the optimiser has ",
              parameters_.size(), " parameters, got ", frozen.size(), " frozen flags");
  TORCH_CHECK(!(rates.lr < 0), "the optimiser needs a learning rate of 0 or more, got ", rates.lr);
  const c10::Device device = parameters_.front().weight.device();
  const at::Tensor scale = device_scalar(loss_scale, device, "loss scale");
  const at::Tensor vetoed = device_scalar(veto, device, "veto");
  if (!tables_ || tables_->frozen != frozen) tables_ = std::make_unique<Tables>(*this, frozen);

  const kernels::Bodies* bodies = fused(Kernel::optimiser, device);
  if (!bodies || tables_->active.empty()) {
    return reference_step(tables_->active, tables_->sharded, rule_, rates, scale, vetoed, group);
  }
  return tables_->step(bodies->optimiser, rule_, rates, scale, vetoed, group);
}

}  // namespace swav::ops
