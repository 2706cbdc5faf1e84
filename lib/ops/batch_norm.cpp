#include "ops/batch_norm.h"

#include <numeric>

#include <ATen/ops/batch_norm.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"
#include "ops/batch_norm_passes.h"

namespace swav::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

void check(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
           bool needs_running) {
  TORCH_CHECK((input.dim() == 2 || input.dim() == 4) && input.numel() > 0 &&
                  kernel_type(input.scalar_type()),
              "batch_norm needs [N, C] or [N, C, H, W] in float32, bfloat16 or float16, got ",
              input.scalar_type(), " ", input.sizes());
  const auto require = [&](const at::Tensor& tensor, const char* role) {
    TORCH_CHECK(tensor.defined() && tensor.scalar_type() == at::kFloat && tensor.is_contiguous() &&
                    tensor.sizes().equals(input.size(1)) && tensor.device() == input.device(),
                "batch_norm needs a contiguous float32 ", role, " [", input.size(1), "] on ",
                input.device());
  };
  require(layer.weight, "weight");
  require(layer.bias, "bias");
  if (needs_running || layer.running_mean.defined() || layer.running_var.defined()) {
    require(layer.running_mean, "running mean");
    require(layer.running_var, "running variance");
  }
  const at::Tensor& residual = epilogue.residual;
  TORCH_CHECK(!residual.defined() ||
                  (residual.sizes() == input.sizes() && residual.dtype() == input.dtype() &&
                   residual.device() == input.device()),
              "batch_norm needs a residual like its input, ", input.scalar_type(), " ",
              input.sizes(), ", got ", residual.scalar_type(), " ", residual.sizes());
}

// Activations as contiguous [slices, rows, channels]; a view, if they are channels-last.
at::Tensor to_rows(const at::Tensor& tensor, int64_t slices) {
  if (!tensor.defined()) return tensor;
  return tensor.movedim(1, -1).contiguous().view({slices, -1, tensor.size(1)});
}

// The reverse. Autograd does not take the result for a view, so it may be changed in place.
at::Tensor from_rows(const at::Tensor& rows, at::IntArrayRef sizes) {
  if (sizes.size() == 2) return rows.view(sizes).variable_data();
  return rows.view({sizes[0], sizes[2], sizes[3], sizes[1]}).movedim(-1, 1).variable_data();
}

at::Tensor stock(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
                 bool training) {
  at::Tensor output =
      at::batch_norm(input, layer.weight, layer.bias, layer.running_mean, layer.running_var,
                     training, layer.momentum, layer.epsilon, /*cudnn_enabled=*/true);
  if (epilogue.residual.defined()) output.add_(epilogue.residual);
  return epilogue.relu ? output.relu_() : output;
}

// The arguments of a call that have no gradient.
struct BatchNormCall : torch::CustomClassHolder {
  const kernels::Bodies* bodies = nullptr;
  bool relu = false;
  bool residual = false;
  Sharing sharing;
};

struct SlicedBatchNorm : torch::autograd::Function<SlicedBatchNorm> {
  // The weight and bias are those of `layer`, passed again so that autograd sees them.
  static at::Tensor forward(AutogradContext* context, const at::Tensor& input,
                            const at::Tensor& /*weight*/, const at::Tensor& /*bias*/,
                            const std::optional<at::Tensor>& residual, const BatchNorm& layer,
                            const BatchNormCall& call) {
    const at::Tensor rows = to_rows(input, call.sharing.slices);
    const Epilogue epilogue{to_rows(residual.value_or(at::Tensor()), call.sharing.slices),
                            call.relu};
    const Normalised result =
        call.bodies ? fused_forward(call.bodies->batch_norm, rows, layer, epilogue, call.sharing)
                    : twin_forward(rows, layer, epilogue, call.sharing);
    at::Tensor output = from_rows(result.output, input.sizes());
    context->save_for_backward(
        {input, result.statistics, call.residual && call.relu ? output : at::Tensor()});
    context->saved_data["call"] =
        at::IValue::make_capsule(c10::make_intrusive<BatchNormCall>(call));
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto held = context->saved_data["call"].toCapsule();
    const auto& call = static_cast<const BatchNormCall&>(*held);
    const variable_list saved = context->get_saved_variables();
    const int64_t slices = call.sharing.slices;
    const Recorded recorded{to_rows(saved[0], slices), saved[1], to_rows(saved[2], slices),
                            call.relu, call.sharing};
    const at::Tensor incoming = to_rows(gradients[0], slices);
    const BatchNormGradients result =
        call.bodies ? fused_backward(call.bodies->batch_norm, recorded, incoming)
                    : twin_backward(recorded, incoming);
    // Without a ReLU the residual's gradient is the incoming one, which others may still hold.
    at::Tensor residual;
    if (call.residual)
      residual = call.relu ? from_rows(result.residual, saved[0].sizes()) : gradients[0];
    return {
        from_rows(result.input, saved[0].sizes()), result.weight, result.bias, residual, {}, {}};
  }
};

// The same groups in as few slices as possible.
Sharing coarsest(Sharing sharing) {
  if (!sharing.ranks) sharing.ranks = &dist::alone();
  sharing.slices_per_group =
      std::min(sharing.slices_per_group, sharing.slices * sharing.ranks->size());
  const int64_t common = std::gcd(sharing.slices, sharing.slices_per_group);
  return {sharing.ranks, sharing.slices / common, sharing.slices_per_group / common};
}

}  // namespace

at::Tensor batch_norm(const at::Tensor& input, const BatchNorm& layer, const Epilogue& epilogue,
                      const Sharing& sharing) {
  check(input, layer, epilogue, /*needs_running=*/false);
  TORCH_CHECK(
      sharing.slices > 0 && sharing.slices_per_group > 0 && input.size(0) % sharing.slices == 0,
      "batch_norm cannot cut ", input.size(0), " images into ", sharing.slices,
      " equal slices with ", sharing.slices_per_group, " a group");
  BatchNormCall call;
  call.bodies = fused(Kernel::batch_norm, input.device());
  call.relu = epilogue.relu;
  call.residual = epilogue.residual.defined();
  call.sharing = coarsest(sharing);

  // Stock batch norm would make the running variance of a single value NaN.
  const bool stock_can = !call.sharing.ranks->is_connected() && call.sharing.slices == 1 &&
                         input.numel() > input.size(1);
  if (stock_can && (!call.bodies || prefers_stock_batch_norm(input.device()))) {
    return stock(input, layer, epilogue, /*training=*/true);
  }
  const auto residual = call.residual ? std::optional(epilogue.residual) : std::nullopt;
  return SlicedBatchNorm::apply(input, layer.weight, layer.bias, residual, layer, call);
}

at::Tensor batch_norm_inference(const at::Tensor& input, const BatchNorm& layer,
                                const Epilogue& epilogue) {
  check(input, layer, epilogue, /*needs_running=*/true);
  const kernels::Bodies* bodies = fused(Kernel::batch_norm, input.device());
  const bool wants_gradient = at::GradMode::is_enabled() &&
                              (input.requires_grad() || layer.weight.requires_grad() ||
                               layer.bias.requires_grad() || epilogue.residual.requires_grad());
  if (!bodies || wants_gradient || prefers_stock_batch_norm(input.device())) {
    return stock(input, layer, epilogue, /*training=*/false);
  }
  const at::Tensor scale = layer.running_var.add(layer.epsilon).rsqrt_().mul_(layer.weight);
  const at::Tensor shift = layer.bias.addcmul(layer.running_mean, scale, -1);
  return from_rows(fused_affine(bodies->batch_norm, to_rows(input, 1), scale, shift,
                                {to_rows(epilogue.residual, 1), epilogue.relu}),
                   input.sizes());
}

}  // namespace swav::ops
