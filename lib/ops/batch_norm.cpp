#include "ops/batch_norm.h"

#include <numeric>

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "ops/batch_norm/passes.h"
#include "ops/max_pool.h"

namespace swav::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// `sizes` are those of what is normalised.
void check(const at::Tensor& input, at::IntArrayRef sizes, const BatchNorm& layer,
           const Epilogue& epilogue, bool needs_running) {
  TORCH_CHECK((input.dim() == 2 || input.dim() == 4) && input.numel() > 0 &&
                  kernel_type(input.scalar_type()),
              "batch_norm needs [N, C] or [N, C, H, W] in float32, bfloat16 or float16, got ",
              input.scalar_type(), " ", input.sizes());
  const auto require = [&](const at::Tensor& tensor, const char* role) {
    TORCH_CHECK(tensor.defined() && tensor.scalar_type() == at::kFloat && tensor.is_contiguous() &&
                    tensor.sizes().equals(sizes[1]) && tensor.device() == input.device(),
                "batch_norm needs a contiguous float32 ", role, " [", sizes[1], "] on ",
                input.device());
  };
  require(layer.weight, "weight");
  require(layer.bias, "bias");
  if (needs_running || layer.running_mean.defined() || layer.running_var.defined()) {
    require(layer.running_mean, "running mean");
    require(layer.running_var, "running variance");
  }
  const at::Tensor& residual = epilogue.residual;
  TORCH_CHECK(
      !residual.defined() || (residual.sizes() == sizes && residual.dtype() == input.dtype() &&
                              residual.device() == input.device()),
      "batch_norm needs a residual like its input, ", input.scalar_type(), " ", sizes, ", got ",
      residual.scalar_type(), " ", residual.sizes());
  TORCH_CHECK(!epilogue.pool || (input.dim() == 4 && !residual.defined()),
              "batch_norm pools only feature maps without a residual");
}

at::Tensor stock(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
                 bool training) {
  at::Tensor output =
      at::batch_norm(input, layer.weight, layer.bias, layer.running_mean, layer.running_var,
                     training, layer.momentum, layer.epsilon, /*cudnn_enabled=*/true);
  if (training && layer.batches.defined()) layer.batches.add_(1);
  if (epilogue.residual.defined()) output.add_(epilogue.residual);
  if (epilogue.relu) output.relu_();
  return epilogue.pool ? max_pool(output) : output;
}

// Whether the running backward pass would only add the gradient to one that is there. Doing that
// in the kernel saves two launches.
bool accumulates(const at::Tensor& parameter) {
  return parameter.is_leaf() && parameter.requires_grad() && parameter.grad().defined() &&
         parameter.grad().is_contiguous() &&
         torch::autograd::get_current_graph_task_exec_info()->empty();
}

struct BatchNormCall : torch::CustomClassHolder {
  NormPass pass;  // without its tensors, which autograd keeps
  BatchNorm layer;
  bool has_residual = false;
  // If defined, the input is the ReLU of another batch norm, with this input and these statistics.
  // That keeps both anyway, so the backward pass computes the input again.
  std::array<at::Tensor, 2> source;
};

// It has two outputs of the same memory. The second is for branch().
struct SlicedBatchNorm : torch::autograd::Function<SlicedBatchNorm> {
  using Optional = std::optional<at::Tensor>;

  // The weight and bias are those of the call, passed again so that autograd sees them.
  static variable_list forward(AutogradContext* context, const at::Tensor& input,
                               const at::Tensor& /*weight*/, const at::Tensor& /*bias*/,
                               const Optional& residual, const Optional& filter,
                               BatchNormCall call) {
    NormPass pass = call.pass;
    pass.input = to_rows(input);
    pass.filter = filter.value_or(at::Tensor());
    auto* run = pass.bodies ? fused_forward : reference_forward;
    if (filter) run = gram_forward;
    run(pass, call.layer, to_rows(residual.value_or(at::Tensor())));
    const at::Tensor output = from_rows(pass.output);
    call.pass.needs_output = pass.needs_output;
    const auto [before, statistics_before] = std::exchange(call.source, {});
    context->save_for_backward({before.defined() ? before : input, pass.filter, pass.statistics,
                                pass.extras[0], pass.extras[1],
                                pass.needs_output ? output : at::Tensor(), statistics_before});
    context->saved_data["call"] =
        at::IValue::make_capsule(c10::make_intrusive<BatchNormCall>(std::move(call)));
    context->set_materialize_grads(false);
    return {output, output.variable_data()};
  }

  static variable_list backward(AutogradContext* context, const variable_list& incoming) {
    const auto held = context->saved_data["call"].toCapsule();
    const auto& call = static_cast<const BatchNormCall&>(*held);
    const variable_list saved = context->get_saved_variables();
    NormPass pass = call.pass;
    pass.input = to_rows(saved[6].defined()
                             ? affine(saved[0], {saved[6][0], saved[6][1], {}, Activation::relu})
                             : saved[0]);
    pass.filter = saved[1];
    pass.statistics = saved[2];
    pass.extras = {saved[3], saved[4]};
    pass.output = to_rows(saved[5]);

    variable_list result(6);
    const auto total = [](const at::Tensor& parameter, at::Tensor& returned) {
      return accumulates(parameter) ? parameter.grad() : returned = at::zeros_like(parameter);
    };
    Gradients gradients{.output = to_rows(incoming[0]),
                        .branch = to_rows(incoming[1]),
                        .weight = total(call.layer.weight, result[1]),
                        .bias = total(call.layer.bias, result[2])};
    if (!gradients.output.defined()) std::swap(gradients.output, gradients.branch);
    auto* run = pass.bodies ? fused_backward : reference_backward;
    if (pass.filter.defined()) run = gram_backward;
    run(pass, gradients);

    result[0] = from_rows(gradients.input);
    // As a view, since it may be the incoming one, which others still hold.
    if (call.has_residual) result[3] = gradients.residual.movedim(-1, 1);
    result[4] = gradients.filter;
    return result;
  }
};

// The context of the batch norm that `output` came from, or null.
AutogradContext* producer_of(const at::Tensor& output) {
  auto* node = dynamic_cast<torch::autograd::CppNode<SlicedBatchNorm>*>(output.grad_fn().get());
  return node && at::GradMode::is_enabled() ? &node->ctx_ : nullptr;
}

// See BatchNormCall::source.
std::array<at::Tensor, 2> source_of(const at::Tensor& input) {
  AutogradContext* producer = producer_of(input);
  if (!producer) return {};
  const auto held = producer->saved_data["call"].toCapsule();
  const auto& call = static_cast<const BatchNormCall&>(*held);
  const NormPass& pass = call.pass;
  if (!pass.bodies || !pass.relu || pass.pool || call.has_residual || pass.sharing.slices > 1)
    return {};
  const variable_list saved = producer->get_saved_variables();
  if (saved[1].defined()) return {};
  return {saved[0].detach(), saved[2]};
}

// The same groups in as few slices as possible.
Sharing coarsest(Sharing sharing) {
  sharing.slices_per_group =
      std::min(sharing.slices_per_group, sharing.slices * sharing.ranks->size());
  const int64_t common = std::gcd(sharing.slices, sharing.slices_per_group);
  return {sharing.ranks, sharing.slices / common, sharing.slices_per_group / common};
}

BatchNormCall plan(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
                   const Sharing& sharing) {
  TORCH_CHECK(
      sharing.slices > 0 && sharing.slices_per_group > 0 && input.size(0) % sharing.slices == 0,
      "batch_norm cannot cut ", input.size(0), " images into ", sharing.slices,
      " equal slices with ", sharing.slices_per_group, " a group");
  BatchNormCall call;
  const kernels::Bodies* bodies = fused(Kernel::batch_norm, input.device());
  call.pass = {bodies, coarsest(sharing), epilogue.relu, epilogue.pool && bodies};
  call.layer = layer;
  call.has_residual = epilogue.residual.defined();
  return call;
}

at::Tensor perform(const BatchNormCall& call, const at::Tensor& input, const Epilogue& epilogue,
                   const std::optional<at::Tensor>& filter = {}) {
  const auto residual = call.has_residual ? std::optional(epilogue.residual) : std::nullopt;
  const at::Tensor output =
      SlicedBatchNorm::apply(input, call.layer.weight, call.layer.bias, residual, filter, call)[0];
  return epilogue.pool && !call.pass.pool ? max_pool(output) : output;
}

}  // namespace

at::Tensor batch_norm(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
                      const Sharing& sharing) {
  check(input, input.sizes(), layer, epilogue, /*needs_running=*/false);
  const BatchNormCall call = plan(input, layer, epilogue, sharing);
  const NormPass& pass = call.pass;
  // Stock batch norm would make the running variance of a single value NaN.
  const bool stock_can = !pass.sharing.ranks->is_connected() && pass.sharing.slices == 1 &&
                         input.numel() > input.size(1);
  if (stock_can && !pass.bodies) return stock(input, layer, epilogue, /*training=*/true);
  return perform(call, input, epilogue);
}

at::Tensor batch_norm(const at::Tensor& input, Filter& filter, const BatchNorm& layer,
                      const Epilogue& epilogue, const Sharing& sharing) {
  BatchNormCall call = plan(input, layer, epilogue, sharing);
  if (!call.pass.bodies || call.pass.sharing.slices > 1 || epilogue.pool ||
      !suits_gram(input, filter))
    return batch_norm(filter.convolve(input), layer, epilogue, sharing);
  check(input, {input.size(0), filter.weight().size(0), input.size(2), input.size(3)}, layer,
        epilogue, /*needs_running=*/false);
  call.source = source_of(input);
  return perform(call, input, epilogue, filter.weight());
}

at::Tensor branch(const at::Tensor& output) {
  if (!producer_of(output)) return output;
  at::Tensor second = output.variable_data();
  torch::autograd::impl::set_gradient_edge(second, {output.grad_fn(), 1});
  return second;
}

at::Tensor batch_norm_inference(const at::Tensor& input, const BatchNorm& layer,
                                const Epilogue& epilogue) {
  check(input, input.sizes(), layer, epilogue, /*needs_running=*/true);
  if (!fused(Kernel::batch_norm, input.device()) ||
      wants_gradient({input, layer.weight, layer.bias, epilogue.residual}))
    return stock(input, layer, epilogue, /*training=*/false);
  const at::Tensor output = affine(input, epilogue.after(fold(layer)));
  return epilogue.pool ? max_pool(output) : output;
}

Filter::Epilogue fold(const BatchNorm& layer) {
  const at::Tensor scale = layer.running_var.add(layer.epsilon).rsqrt_().mul_(layer.weight);
  return {scale, layer.bias.addcmul(layer.running_mean, scale, -1)};
}

}  // namespace swav::ops
