#include "ops/add_norm.h"

#include <algorithm>
#include <bit>

#include <ATen/ops/layer_norm.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

// Enough for the cores of a large processor, or the blocks of the largest GPUs.
int64_t max_gradient_parts(c10::Device device) { return device.is_cpu() ? 128 : 1024; }

// A copy, unless the kernel can read it 16 bytes at a time.
at::Tensor packed(const at::Tensor& tensor) {
  if (!tensor.defined()) return tensor;
  const bool is_aligned = std::bit_cast<uintptr_t>(tensor.const_data_ptr()) % 16 == 0;
  return is_aligned ? tensor.contiguous() : tensor.clone(at::MemoryFormat::Contiguous);
}

struct FusedAddNorm : torch::autograd::Function<FusedAddNorm> {
  using Tensors = torch::autograd::variable_list;

  // `kept` has the tensors in the order of these fields.
  static kernels::AddNorm job_of(const Tensors& kept, const at::Tensor& typed) {
    return {.type = *kernel_type(typed.scalar_type()),
            .rows = typed.numel() / typed.size(-1),
            .width = typed.size(-1),
            .branch = memory(kept[0]),
            .branch_bias = floats(kept[1]),
            .gamma = floats(kept[2]),
            .weight = floats(kept[3]),
            .sum = floats(kept[4]),
            .statistics = floats(kept[5])};
  }

  static Tensors forward(torch::autograd::AutogradContext* context, const at::Tensor& residual,
                         const at::Tensor& branch, const at::Tensor& branch_bias,
                         const at::Tensor& weight, const at::Tensor& bias,
                         const std::optional<at::Tensor>& gamma, double epsilon) {
    const at::Tensor sum = residual.new_empty(residual.sizes());
    const at::Tensor normed = branch.new_empty(branch.sizes());
    Tensors kept{packed(branch),
                 packed(branch_bias),
                 packed(gamma.value_or(at::Tensor())),
                 packed(weight),
                 sum,
                 sum.new_empty({sum.numel() / sum.size(-1), 2})};
    Launch launch(sum.device());
    bodies_for(sum).add_norm.forward(
        launch, {job_of(kept, normed), floats(packed(residual)), floats(packed(bias)),
                 static_cast<float>(epsilon), memory(normed)});
    if (!gamma) kept[0].reset();
    context->save_for_backward(kept);
    return {sum, normed};
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& incoming) {
    using Job = kernels::AddNormBackward;
    const Tensors kept = context->get_saved_variables();
    const at::Tensor of_sum = packed(incoming[0]);
    const at::Tensor of_normed = packed(incoming[1]);
    const kernels::AddNorm job = job_of(kept, of_normed);
    const at::Tensor of_residual = of_sum.new_empty(of_sum.sizes());
    const at::Tensor of_branch = of_normed.new_empty(of_normed.sizes());
    const int64_t count =
        std::min(kernels::divide_up(job.rows, 16), max_gradient_parts(of_sum.device()));
    const at::Tensor parts = of_sum.new_empty({count, Job::parameters, job.width});
    Launch launch(of_sum.device());
    bodies_for(of_sum).add_norm.backward(
        launch, {job, floats(of_sum), memory(of_normed), floats(of_residual), memory(of_branch),
                 count, floats(parts)});
    const Tensors totals = parts.sum(0).unbind();
    return {of_residual,
            of_branch,
            totals[Job::of_branch_bias],
            totals[Job::of_weight],
            totals[Job::of_bias],
            job.gamma ? totals[Job::of_gamma] : at::Tensor(),
            {}};
  }
};

}  // namespace

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  return at::layer_norm(x, weight.sizes(), weight, bias, epsilon);
}

Tokens add_norm(const at::Tensor& residual, const Branch& branch, const LayerNorm& norm) {
  const auto& [values, bias, gamma] = branch;
  TORCH_CHECK(values.sizes() == residual.sizes() && values.device() == residual.device() &&
                  kernel_type(values.scalar_type()),
              "add_norm needs a floating branch like its residual, ", residual.sizes(), ", got ",
              values.scalar_type(), " ", values.sizes());
  for (const at::Tensor& parameter : {bias, gamma, norm.weight, norm.bias}) {
    TORCH_CHECK(!parameter.defined() || parameter.sizes().equals(residual.size(-1)),
                "add_norm needs parameters [", residual.size(-1), "], got ", parameter.sizes());
  }
  if (fuses_add_norm(residual)) {
    const auto both =
        FusedAddNorm::apply(residual, values, bias, norm.weight, norm.bias,
                            gamma.defined() ? std::optional(gamma) : std::nullopt, norm.epsilon);
    return {both[0], both[1]};
  }
  const at::Tensor added = values.to(at::kFloat).add(bias);
  const at::Tensor sum = gamma.defined() ? residual.addcmul(added, gamma) : residual.add(added);
  return {sum, norm(sum).to(values.scalar_type())};
}

bool fuses_add_norm(const at::Tensor& residual) {
  const int64_t width = residual.size(-1);
  return fused(Kernel::add_norm, residual.device()) && residual.numel() > 0 &&
         width % kernels::add_norm_multiple == 0 && width <= kernels::add_norm_widest;
}

}  // namespace swav::ops
