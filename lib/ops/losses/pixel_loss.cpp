#include "ops/losses/pixel_loss.h"

#include <ATen/ops/cross_entropy_loss.h>
#include <torch/csrc/autograd/custom_function.h>

#include "ops/backend.h"
#include "ops/convolution.h"

namespace swav::ops {
namespace {

struct FusedPixelLoss : torch::autograd::Function<FusedPixelLoss> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, const at::Tensor& logits,
                            const at::Tensor& masks, const at::Tensor& weights,
                            bool aligns_corners) {
    const at::Tensor losses = logits.new_empty({logits.size(0)});
    const at::Tensor gradient = logits.new_zeros(logits.sizes());
    Launch launch(logits.device());
    bodies_for(logits).pixel_loss(
        launch, {logits.size(0), logits.size(1), logits.size(2), logits.size(3), masks.size(1),
                 masks.size(2), aligns_corners, floats(logits), masks.const_data_ptr<uint8_t>(),
                 floats(weights), floats(losses), floats(gradient)});
    context->save_for_backward({gradient});
    return losses.sum();
  }

  static torch::autograd::variable_list backward(torch::autograd::AutogradContext* context,
                                                 const torch::autograd::variable_list& gradients) {
    return {context->get_saved_variables()[0].mul(gradients[0]), {}, {}, {}};
  }
};

at::Tensor reference_pixel_loss(const at::Tensor& logits, const at::Tensor& masks,
                                const at::Tensor& weights, bool aligns_corners) {
  const at::Tensor target = masks.to(at::kLong);
  const at::Tensor enlarged =
      resize(logits.contiguous(), masks.size(1), masks.size(2), aligns_corners);
  return at::cross_entropy_loss(enlarged, target, {}, at::Reduction::None, UINT8_MAX)
      .mul(weights.take(target))
      .sum();
}

}  // namespace

at::Tensor pixel_loss(const at::Tensor& logits, const at::Tensor& masks, const at::Tensor& weights,
                      bool aligns_corners) {
  if (!fused(Kernel::pixel_loss, logits.device()))
    return reference_pixel_loss(logits, masks, weights, aligns_corners);
  return FusedPixelLoss::apply(logits.permute({0, 2, 3, 1}).contiguous(), masks.contiguous(),
                               weights, aligns_corners);
}

}  // namespace swav::ops
