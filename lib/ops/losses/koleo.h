#pragma once

#include <ATen/core/Tensor.h>

#include "distributed/group.h"

namespace swav::ops {

// The Kozachenko-Leonenko regulariser of Sablayrolles et al.: minus the logarithm of the distance
// from each point to its nearest neighbour among those of all ranks, averaged over this rank's.
//
// `points` is float32 [sets, points, dimensions] of unit length, and each set is searched on its
// own. Copies of a point have no direction to part in, so they give no gradient.
at::Tensor koleo(const at::Tensor& points, const dist::Group& group = dist::alone());

}  // namespace swav::ops
