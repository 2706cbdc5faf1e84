#pragma once

#include <optional>

#include "eval/points.h"

namespace swav::eval {

// Each point's nearest others by Euclidean distance, the nearest first.
struct NeighbourGraph {
  at::Tensor rows;       // int64 [points, count]
  at::Tensor distances;  // float32, likewise
  // The share of the true neighbours that are among them, by an exact search for a sample of the
  // points. Nothing if the whole search was exact, or no recall was wanted.
  std::optional<double> recall;
};

struct NeighbourSearch {
  int64_t count;  // or all the others, if they are fewer
  // Beyond `most_exact` points, it looks as far as this recall takes. With 0 it is quickest, and
  // sure only of the points that are much nearer than the rest, such as copies.
  double wanted_recall = 0.96;
  int64_t most_exact = 20'000;

  // On the CPU, by this process alone. Its time grows as the size to the power 1.5. Throws
  // Interrupted on a stop signal.
  NeighbourGraph operator()(const Points& points) const;
};

}  // namespace swav::eval
