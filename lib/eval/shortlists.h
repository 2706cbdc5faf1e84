#pragma once

#include "eval/points.h"

namespace swav::eval {

// For each of some points, the nearest of the candidates that it has been offered. It compares by
// matrix products on the CPU, whose rounding blurs the order of very small distances.
class Shortlists {
 public:
  Shortlists(Points queries, int64_t length);

  // To the queries in `which`, which are distinct, or to all. `names` has one for each candidate.
  // These throw Interrupted on a stop signal.
  void offer(std::span<const int64_t> which, const at::Tensor& candidates,
             std::span<const int64_t> names);
  void offer_to_all(const Points& candidates);

  // The names, in no order.
  std::vector<int64_t> of(int64_t query) const;

 private:
  struct Entry {
    float score;
    int32_t name;
  };

  void keep_best(int64_t query, std::span<const float> scores, std::span<const int64_t> names);

  Points queries_;
  int64_t length_;
  std::vector<Entry> entries_;  // a heap for each query, with the worst at its front
};

// For each point, the row of its nearest candidate.
std::vector<int64_t> nearest_among(const Points& points, const at::Tensor& candidates);

// Calls `work` for each run of `size` among `total`, on all the compute threads. Throws Interrupted
// on a stop signal.
void for_each_block(int64_t total, int64_t size,
                    const std::function<void(int64_t first, int64_t count)>& work);

std::vector<int64_t> numbers_below(int64_t limit);

}  // namespace swav::eval
