#pragma once

#include <ATen/core/Tensor.h>

#include "distributed/group.h"

namespace swav::ops {

// Every rank's `tensor`, stacked: [ranks, ...]. Each rank's part gets the sum of all ranks'
// gradients for it, so averaging the weights' gradients afterwards gives that of the mean loss.
// `group` must outlive the backward pass.
at::Tensor gather_with_gradient(const at::Tensor& tensor, const dist::Group& group);

}  // namespace swav::ops
