#pragma once

#include <vector>

#include "ops/optimiser.h"

namespace swav::ops {

// A parameter that is not frozen.
struct Active {
  Parameter parameter;
  at::Tensor step_count;  // A scalar view; undefined under SGD.
};

// Optimiser::step in stock operations. Sharded parameters come first, and `sharded` counts them.
at::Tensor reference_step(const std::vector<Active>& active, int64_t sharded,
                          const UpdateRule& rule, double lr, const at::Tensor& loss_scale,
                          const at::Tensor& veto, const dist::Group& group);

}  // namespace swav::ops
