#pragma once

#include <ATen/core/Tensor.h>

namespace swav::ops {

// The cross-entropy between each assigned crop's codes and softmax(scores / temperature) of every
// other crop, averaged over images, those crops and the assigned crops: a scalar with a gradient
// for `scores` alone.
//
// `scores` is float32 [crops, images, prototypes] with two crops or more. `assignments` is float32
// [assigned crops, images, prototypes], soft or one-hot, and came from the crops `assigned`.
at::Tensor swapped_loss(const at::Tensor& scores, const at::Tensor& assignments,
                        at::IntArrayRef assigned, double temperature);

}  // namespace swav::ops
