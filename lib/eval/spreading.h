#pragma once

#include "eval/points.h"

namespace swav::eval {

// Each point joined to its ten nearest, and they to it, by weights that fall with the distance.
class AffinityGraph {
 public:
  // For two or more points, on the CPU.
  explicit AffinityGraph(const Points& points);

  // [points, any]: each row becomes the weighted mean of its neighbours'.
  at::Tensor average(const at::Tensor& values) const;

  // [points, 1]: the sum of each one's weights.
  const at::Tensor& degrees() const { return degrees_; }

 private:
  at::Tensor weights_;  // sparse
  at::Tensor degrees_;
};

// A class for every row of `features`, of which the first have the `labels`, and keep them. Only
// classes that have a label are given. All is on the CPU. Throws Interrupted on a stop signal.
at::Tensor spread_labels(const Points& features, const at::Tensor& labels);

}  // namespace swav::eval
