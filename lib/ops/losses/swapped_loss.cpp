#include "ops/losses/swapped_loss.h"

#include <algorithm>

#include <ATen/ops/empty.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"

namespace swav::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The share of the loss that one image has in one pair of crops.
double weight_of(const at::Tensor& scores, at::IntArrayRef assigned) {
  return 1.0 / static_cast<double>(assigned.size() * (scores.size(0) - 1) * scores.size(1));
}

at::Tensor reference_swapped_loss(const at::Tensor& scores, const at::Tensor& codes,
                                  at::IntArrayRef assigned, double temperature) {
  const at::Tensor predictions = scores.div(temperature).log_softmax(2);
  const at::Tensor all = predictions.sum(0);
  at::Tensor total = scores.new_zeros({});
  for (size_t i = 0; i < assigned.size(); ++i) {
    const at::Tensor others = all.sub(predictions.select(0, assigned[i]));
    total = total.sub(codes.select(0, static_cast<int64_t>(i)).mul(others).sum());
  }
  return total.mul(weight_of(scores, assigned));
}

// The forward pass already computes the gradient, and keeps nothing else.
struct FusedSwappedLoss : torch::autograd::Function<FusedSwappedLoss> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& scores,
                            const at::Tensor& codes, at::IntArrayRef assigned, double temperature) {
    Launch launch(scores.device());
    const at::Tensor losses = at::empty({scores.size(0), scores.size(1)}, scores.options());
    const at::Tensor gradient = at::empty(scores.sizes(), scores.options());
    kernels::SwappedLoss job{.scores = floats(scores),
                             .codes = floats(codes),
                             .losses = floats(losses),
                             .gradient = floats(gradient),
                             .crops = scores.size(0),
                             .images = scores.size(1),
                             .prototypes = scores.size(2),
                             .assigned = static_cast<int>(assigned.size()),
                             .inverse_temperature = static_cast<float>(1 / temperature),
                             .weight = static_cast<float>(weight_of(scores, assigned))};
    std::ranges::copy(assigned, job.assigned_crops);
    bodies_for(scores).swapped_loss(launch, job);
    context->save_for_backward({gradient});
    return losses.sum();
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    return {context->get_saved_variables()[0].mul(gradients[0]), {}, {}, {}};
  }
};

}  // namespace

at::Tensor swapped_loss(const at::Tensor& scores, const at::Tensor& assignments,
                        at::IntArrayRef assigned, double temperature) {
  TORCH_CHECK(scores.dim() == 3 && scores.size(0) > 1 && scores.numel() > 0 &&
                  scores.scalar_type() == at::kFloat,
              "swapped_loss needs float32 scores [2 or more crops, images, prototypes], got ",
              scores.scalar_type(), " ", scores.sizes());
  const std::array shape{static_cast<int64_t>(assigned.size()), scores.size(1), scores.size(2)};
  TORCH_CHECK(assignments.sizes().equals(shape) && assignments.scalar_type() == at::kFloat &&
                  assignments.device() == scores.device(),
              "swapped_loss needs float32 assignments ", at::IntArrayRef(shape), " on ",
              scores.device(), ", got ", assignments.scalar_type(), " ", assignments.sizes(),
              " on ", assignments.device());
  const auto exists = [&](int64_t crop) { return crop >= 0 && crop < scores.size(0); };
  TORCH_CHECK(!assigned.empty() && std::ranges::all_of(assigned, exists),
              "swapped_loss needs assigned crops from 0 to ", scores.size(0) - 1, ", got ",
              assigned);

  const at::Tensor codes = assignments.detach().contiguous();
  if (!fused(Kernel::swapped_loss, scores.device()) ||
      assigned.size() > kernels::SwappedLoss::max_assigned) {
    return reference_swapped_loss(scores, codes, assigned, temperature);
  }
  return FusedSwappedLoss::apply(scores.contiguous(), codes, assigned, temperature);
}

}  // namespace swav::ops
