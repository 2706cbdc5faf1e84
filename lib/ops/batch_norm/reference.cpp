#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include "ops/batch_norm/passes.h"

namespace swav::ops {
namespace {

using kernels::Moments;
using kernels::Statistics;

// The rows of `all` [every rank's slices, ...] that share statistics with `slice`.
at::Tensor group_of(const at::Tensor& all, const Sharing& sharing, int64_t slice) {
  const int64_t begin = slice - slice % sharing.slices_per_group;
  return all.slice(0, begin, begin + sharing.slices_per_group);
}

// Stacks the result of `reduce` on the group of each of this rank's slices, along a second axis.
template <typename Reduce>
at::Tensor for_each_slice(const at::Tensor& all, const NormPass& call, const Reduce& reduce) {
  const Sharing& sharing = call.sharing;
  std::vector<at::Tensor> results;
  results.reserve(sharing.slices);
  for (int64_t slice = 0; slice < sharing.slices; ++slice) {
    results.push_back(reduce(group_of(all, sharing, call.groups().first + slice)));
  }
  return at::stack(results, 1);
}

// From moments [slices, 4, channels] to their joint count, mean and variance: [3, channels].
at::Tensor pool(const at::Tensor& moments) {
  const at::Tensor exact = moments.to(at::kDouble);
  const at::Tensor counts = exact.select(1, Moments::count);
  const at::Tensor sums = exact.select(1, Moments::sum);
  const at::Tensor means = exact.select(1, Moments::pivot) + sums / counts;
  const at::Tensor within = exact.select(1, Moments::sum_of_squares) - sums.square() / counts;
  const at::Tensor count = counts.sum(0);
  const at::Tensor mean = (counts * means).sum(0) / count;
  const at::Tensor variance = (within + counts * (means - mean).square()).sum(0) / count;
  return at::stack({count, mean, variance.clamp_min(0)}).to(at::kFloat);
}

at::Tensor affine(const at::Tensor& x, const at::Tensor& statistics) {
  const at::Tensor kept = statistics.unsqueeze(2);
  return kept[Statistics::shift].addcmul(x, kept[Statistics::scale]);
}

// As [slices, rows, channels].
at::Tensor in_slices(const NormPass& call, const at::Tensor& values) {
  return values.to(at::kFloat).view({call.sharing.slices, -1, values.size(-1)});
}

}  // namespace

void reference_forward(NormPass& call, const BatchNorm& layer, const at::Tensor& residual) {
  const at::Tensor x = in_slices(call, call.input);
  const at::Tensor pivot = x.mean(1);
  const at::Tensor centred = x - pivot.unsqueeze(1);
  const at::Tensor rows = pivot.new_full(pivot.sizes(), x.size(1));
  const at::Tensor moments =
      call.gather(at::stack({centred.sum(1), centred.square().sum(1), pivot, rows}, 1));

  if (layer.batches.defined()) layer.batches.add_(1);
  if (layer.running_mean.defined()) {
    const at::Tensor first = pool(group_of(moments, call.sharing, 0));
    layer.running_mean.lerp_(first[1], layer.momentum);
    layer.running_var.lerp_(first[2] * first[0] / (first[0] - 1).clamp_min(1), layer.momentum);
  }

  const at::Tensor pooled = for_each_slice(moments, call, pool);
  const at::Tensor mean = pooled[1];
  const at::Tensor inverse_std = (pooled[2] + layer.epsilon).rsqrt();
  const at::Tensor scale = layer.weight * inverse_std;
  call.statistics = at::stack({scale, layer.bias - mean * scale, mean, inverse_std, pooled[0]});
  const at::Tensor y = affine(x, call.statistics).view_as(call.input);
  if (residual.defined()) y.add_(residual);
  if (call.relu) y.relu_();
  call.output = y.to(call.input.scalar_type());
  call.needs_output = call.relu && residual.defined();
}

void reference_backward(const NormPass& call, Gradients& gradients) {
  const at::Tensor x = in_slices(call, call.input);
  at::Tensor g = in_slices(call, gradients.output);
  if (gradients.branch.defined()) g = g + in_slices(call, gradients.branch);
  if (call.relu) {
    const at::Tensor y =
        call.needs_output ? in_slices(call, call.output) : affine(x, call.statistics);
    g = g.masked_fill(y <= 0, 0);
  }
  const at::Tensor kept = call.statistics.unsqueeze(2);  // [5, slices, 1, channels]
  const at::Tensor centred = x - kept[Statistics::mean];
  const at::Tensor local = at::stack({g.sum(1), (g * centred).sum(1)}, 1);
  const at::Tensor sums = for_each_slice(call.gather(local), call,
                                         [](const at::Tensor& group) { return group.sum(0); });

  const at::Tensor means = sums.unsqueeze(2) / kept[Statistics::count];
  const at::Tensor slope = means[1] * kept[Statistics::inverse_std].square();
  const auto like_input = [&](const at::Tensor& values) {
    return values.to(call.input.scalar_type()).view_as(call.input);
  };
  gradients.input = like_input(kept[Statistics::scale] * (g - means[0] - centred * slope));
  gradients.residual = like_input(g);
  gradients.weight.add_((local.select(1, 1) * call.statistics[Statistics::inverse_std]).sum(0));
  gradients.bias.add_(local.select(1, 0).sum(0));
}

}  // namespace swav::ops
