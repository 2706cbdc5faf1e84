#include "ops/gather.h"

#include <ATen/ops/stack.h>

namespace swav::ops {

at::Tensor gather_with_gradient(const at::Tensor& tensor, const dist::Group& group) {
  if (!group.is_connected()) return tensor.unsqueeze(0);
  at::Tensor gathered = group.gather(tensor.detach().contiguous()).clone();
  if (!tensor.requires_grad()) return gathered;
  // Copying its own part in ties the result to the graph; the hook adds the other ranks' gradients.
  gathered.select(0, group.rank()).copy_(tensor);
  gathered.register_hook([&group](const at::Tensor& gradient) {
    at::Tensor total = gradient.clone(at::MemoryFormat::Contiguous);
    group.sum(total);
    return total;
  });
  return gathered;
}

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& target, int64_t classes,
                         double smoothing, const dist::Group& holders) {
  at::Tensor smoothed = target;
  if (smoothing > 0) smoothed = target.mul(1 - smoothing).add(logits.sum(1), smoothing / classes);
  const at::Tensor parts =  // [holders, 2, rows]
      gather_with_gradient(at::stack({logits.logsumexp(1), smoothed}), holders);
  return parts.select(1, 0).logsumexp(0).sub(parts.select(1, 1).sum(0));
}

}  // namespace swav::ops
