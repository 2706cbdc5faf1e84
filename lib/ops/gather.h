#pragma once

#include <ATen/core/Tensor.h>

#include "distributed/group.h"

namespace swav::ops {

// A differentiable all-gather: [ranks, ...]. Each rank's part gets the sum of all ranks' gradients
// for it, so averaging the weights' gradients afterwards gives that of the mean loss. `group` must
// outlive the backward pass.
at::Tensor gather_with_gradient(const at::Tensor& tensor, const dist::Group& group);

// Cross-entropy of each row, with the `classes` columns sharded over `holders`, which all have the
// same rows. `target` is the true class's logit on the rank that holds it, and 0 elsewhere. Two
// numbers a row cross the network. Gradients are summed as by gather_with_gradient.
at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& target, int64_t classes,
                         double smoothing, const dist::Group& holders);

}  // namespace swav::ops
