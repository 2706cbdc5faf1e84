#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

#include "base/random.h"
#include "distributed/world.h"

namespace swav::eval {

struct Clustering {
  at::Tensor centroids;    // float32 [clusters, dimensions], of unit length
  at::Tensor assignments;  // int64 [total]: of every rank's points
  int64_t empty_clusters = 0;
};

struct KMeans {
  int64_t clusters;
  int rounds = 10;
  int64_t tile_scores = 1 << 22;  // the most scores that exist at once

  // Spherical k-means on `total` points of unit length, of which `points` is this rank's
  // dist::Share. It starts from distinct points that `random` draws, whatever the number of ranks.
  // An empty cluster keeps its centroid. Throws Interrupted on a stop signal.
  Clustering operator()(const at::Tensor& points, int64_t total, Random random,
                        const dist::World& world) const;
};

}  // namespace swav::eval
