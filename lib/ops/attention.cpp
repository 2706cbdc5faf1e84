#include "ops/attention.h"

#include <ATen/ops/scaled_dot_product_attention.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

struct FusedAttention : torch::autograd::Function<FusedAttention> {
  using Tensors = torch::autograd::variable_list;

  static kernels::Attention job_of(const at::Tensor& qkv, const at::Tensor& log_sums) {
    return {.type = *kernel_type(qkv.scalar_type()),
            .images = qkv.size(0),
            .tokens = qkv.size(1),
            .queries = log_sums.size(2),
            .heads = log_sums.size(1),
            .width = qkv.size(2) / 3 / log_sums.size(1),
            .qkv = memory(qkv),
            .log_sums = floats(log_sums)};
  }

  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& qkv,
                            int64_t heads, int64_t queries) {
    at::Tensor output = qkv.new_empty({qkv.size(0), queries, qkv.size(2) / 3});
    const at::Tensor log_sums = qkv.new_empty({qkv.size(0), heads, queries}, at::kFloat);
    kernels::Attention job = job_of(qkv, log_sums);
    job.output = memory(output);
    Launch launch(qkv.device());
    bodies_for(qkv).attention.forward(launch, job);
    context->save_for_backward({qkv, log_sums});
    return output;
  }

  static Tensors backward(torch::autograd::AutogradContext* context, const Tensors& incoming) {
    const Tensors kept = context->get_saved_variables();
    const at::Tensor& qkv = kept[0];
    const at::Tensor of_qkv = qkv.new_empty(qkv.sizes());
    Launch launch(qkv.device());
    bodies_for(qkv).attention.backward(launch, job_of(qkv, kept[1]),
                                       memory(incoming[0].contiguous()), memory(of_qkv));
    return {of_qkv, {}, {}};
  }
};

}  // namespace

at::Tensor attention(const at::Tensor& qkv, int64_t heads, bool first_only) {
  TORCH_CHECK(qkv.dim() == 3 && qkv.size(2) % (3 * heads) == 0,
              "attention needs [images, tokens, 3 x width] for ", heads, " heads, got ",
              qkv.sizes());
  const bool is_for_amx = qkv.scalar_type() == at::kBFloat16 && kernels::has_amx();
  if (kernel_type(qkv.scalar_type()) && !is_for_amx && fused(Kernel::attention, qkv.device()))
    return FusedAttention::apply(qkv.contiguous(), heads, first_only ? 1 : qkv.size(1));
  // Split before they are transposed, so that their gradients join in the layer's own order.
  std::vector<at::Tensor> parts = qkv.unflatten(2, {3, heads, -1}).unbind(2);
  if (first_only) parts[0] = parts[0].slice(1, 0, 1);
  for (at::Tensor& each : parts) each = each.transpose(1, 2);  // [images, heads, tokens, width]
  return at::scaled_dot_product_attention(parts[0], parts[1], parts[2]).transpose(1, 2).flatten(2);
}

}  // namespace swav::ops
