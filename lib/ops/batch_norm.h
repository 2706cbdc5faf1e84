#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "distributed/group.h"
#include "ops/convolution.h"

namespace swav::ops {

// One layer's tensors, each float32 [C].
struct BatchNorm {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;  // Training leaves the running statistics out if both are undefined.
  at::Tensor running_var;
  at::Tensor batches;  // An int64 scalar that training raises by one, if it is defined.
  double momentum = 0.1;
  double epsilon = 1e-5;
};

// What follows the normalisation, in this order.
struct Epilogue {
  at::Tensor residual;  // Added if defined; of the input's shape and type.
  bool relu = false;
  bool pool = false;  // max_pool(), which takes no residual.

  // `affine`, then all of this but the pool.
  Filter::Epilogue after(const Filter::Epilogue& affine) const {
    return {affine.scale, affine.shift, residual, relu ? Activation::relu : Activation::none};
  }
};

// Which images share statistics. A rank's batch is cut into `slices` equal consecutive slices.
// Counting them over the ranks in order, each `slices_per_group` consecutive slices form a group,
// so a group may be part of a batch, span ranks, or straddle them. Both numbers must be the same on
// every rank, but the batch size need not be. For one group of everything, set `slices_per_group`
// to the number of ranks.
struct Sharing {
  const dist::Group* ranks = &dist::alone();  // Must outlive the backward pass.
  int64_t slices = 1;
  int64_t slices_per_group = 1;
};

// Training batch norm and its epilogue, for [N, C] or channels-last [N, C, H, W] (another layout is
// copied first) in float32, bfloat16 or float16. The running statistics take the first group, and
// so stay equal on all ranks. The gradients of weight and bias are sums over this rank alone.
// Several ranks make one collective forward and one backward.
// A plain backward pass adds those two gradients to a .grad that is already there, and gives
// autograd nothing for them, so watch their accumulators rather than the tensors.
at::Tensor batch_norm(const at::Tensor& input, const BatchNorm& layer,
                      const Epilogue& epilogue = {}, const Sharing& sharing = {});

// A convolution and then batch norm. On the CPU, the output of a 1x1 convolution that adds many
// channels is never stored.
at::Tensor batch_norm(const at::Tensor& input, Filter& filter, const BatchNorm& layer,
                      const Epilogue& epilogue = {}, const Sharing& sharing = {});

// `output` for a second consumer. If it came from batch_norm(), whose backward pass reads both
// gradients anyway, they are added there and not in a pass of their own.
at::Tensor branch(const at::Tensor& output);

// Batch norm in eval mode. It is fused only where no gradient is needed.
at::Tensor batch_norm_inference(const at::Tensor& input, const BatchNorm& layer,
                                const Epilogue& epilogue = {});

// Eval mode as a scale and a shift.
Filter::Epilogue fold(const BatchNorm& layer);

}  // namespace swav::ops
