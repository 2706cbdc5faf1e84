#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "distributed/group.h"

namespace swav::ops {

// SwAV's codes. Starts from exp(scores / epsilon) and, in each iteration, normalises every
// prototype's total over the rows of all ranks, then every row's total.
//
// `scores` is float32 [assigned crops, rows, prototypes], with any queue rows first. The result is
// [assigned crops, keep, prototypes] for the last `keep` rows; each sums to 1, and none has a
// gradient. Ranks may differ in their rows. There is one collective an iteration.
at::Tensor sinkhorn(const at::Tensor& scores, double epsilon, int iterations, int64_t keep,
                    const dist::Group& group = dist::alone());

}  // namespace swav::ops
