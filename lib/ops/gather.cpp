#include "ops/gather.h"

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

}  // namespace swav::ops
