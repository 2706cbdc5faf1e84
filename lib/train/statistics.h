#pragma once

#include <ATen/core/Tensor.h>

#include "distributed/group.h"
#include "state/state.h"

namespace swav::train {

// Batch norm changes its running statistics during the forward pass, before anyone knows whether
// the step is accepted. This moves them all into two buffers, so that undoing that is cheap.
class RunningStatistics {
 public:
  RunningStatistics(const State& state, at::Device device);

  // A float32 scalar: 0 if all are finite, else NaN.
  at::Tensor nan_flag() const { return values_.now.mul(0).sum(); }

  // Saves the current values for undo().
  void mark();

  // Restores them: always, or if the bool scalar `accepted` is false.
  void undo();
  void undo_unless(const at::Tensor& accepted);

  // Gives every rank those of rank 0. They differ only where batch norm is not global.
  void share(const dist::Group& ranks) const { ranks.broadcast(values_.now, 0); }

 private:
  struct Buffer {
    at::Tensor now;
    at::Tensor marked;
  };

  static Buffer gather(const State& state, at::TensorOptions options);

  Buffer values_;
  Buffer counts_;
};

}  // namespace swav::train
