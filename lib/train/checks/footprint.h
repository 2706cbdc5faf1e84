#pragma once

#include <cstdint>
#include <map>
#include <string_view>

#include "train/learner.h"

namespace swav::train {

// An estimate of the bytes that a step's tensors take on one GPU at their peak. Tests check that it
// is within 25% of the allocator's count. The CPU's kernels keep up to 50% less.
struct Footprint {
  // `objective` may be on the meta device. `type` is that of the activations.
  Footprint(const Job& job, const Objective& objective, at::ScalarType type);

  // The weights with their gradients and moments, and other state, keyed by how to reduce them.
  std::map<std::string_view, double> state;
  double per_image = 0;              // of the rank's batch
  double per_micro_batch_image = 0;  // in addition

  double state_bytes() const;
  double peak(int64_t images, int64_t micro_batch) const;

  // All of a rank's `images`, or else the largest power of two of them that leaves room in `bytes`
  // for cuDNN's workspaces and the allocator's gaps. It is 0 if even one image does not.
  int64_t micro_batch_within(double bytes, int64_t images) const;
};

}  // namespace swav::train
