#include "tasks/segmentation/dice_loss.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include "image/drawing.h"
#include "ops/convolution.h"

namespace swav::tasks {

at::Tensor dice_loss(const at::Tensor& logits, const at::Tensor& masks, int background,
                     bool aligns_corners, const dist::Group& ranks) {
  constexpr double smoothing = 1;  // pixels
  const at::Tensor classes = at::arange(logits.size(1), masks.options());
  const at::Tensor truth = masks.unsqueeze(1).eq(classes.view({-1, 1, 1}));
  const at::Tensor predicted =
      ops::resize(logits.contiguous(), masks.size(1), masks.size(2), aligns_corners)
          .softmax(1)
          .mul(masks.ne(image::no_class).unsqueeze(1));
  const at::Tensor own =
      at::stack({predicted.mul(truth).sum({0, 2, 3}), predicted.add(truth).sum({0, 2, 3})});
  const at::Tensor all = own.detach().clone();
  ranks.sum(all);
  // The value is everyone's, and the gradient is this rank's.
  const at::Tensor sums = all.add(own.sub(own.detach()), ranks.size());
  const at::Tensor dice = sums[0].mul(2).add(smoothing).div(sums[1].add(smoothing));
  const at::Tensor counts = classes.ne(background);
  return dice.neg().add(1).mul(counts).sum().div(counts.sum());
}

}  // namespace swav::tasks
