#include "tasks/softmax.h"

#include <ATen/ops/stack.h>

#include "device/upload.h"
#include "ops/gather.h"

namespace swav::tasks {

std::vector<int64_t> repeat_each(std::span<const int64_t> labels, int64_t times) {
  std::vector<int64_t> repeated;
  for (const int64_t label : labels) repeated.insert(repeated.end(), times, label);
  return repeated;
}

std::vector<int64_t> gather_labels(std::span<const int64_t> labels, const dist::Group& hosts) {
  const at::Tensor all = hosts.gather(device::upload(labels, at::kCPU));
  return {all.const_data_ptr<int64_t>(), all.const_data_ptr<int64_t>() + all.numel()};
}

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& truth, int64_t classes,
                         double smoothing, const dist::Group& holders) {
  at::Tensor target = truth;
  if (smoothing > 0) target = truth.mul(1 - smoothing).add(logits.sum(1), smoothing / classes);
  const at::Tensor parts =  // [holders, 2, rows]
      ops::gather_with_gradient(at::stack({logits.logsumexp(1), target}), holders);
  return parts.select(1, 0).logsumexp(0).sub(parts.select(1, 1).sum(0));
}

}  // namespace swav::tasks
