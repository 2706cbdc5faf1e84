#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/random.h"

namespace swav::loader {

// An epoch that training never reaches, so a pass in it repeats none of training's crops.
constexpr int64_t spare_epoch = -1;

Permutation epoch_order(uint64_t seed, int64_t images, int64_t epoch);

// Row i of a batch shows images[i], with the random choices of (epoch, first_position + i).
struct Rows {
  int64_t epoch = 0;
  int64_t first_position = 0;
  std::vector<int64_t> images;
};

// The rows of a loader's batch 0, 1, 2 and so on; nothing after the last.
using Plan = std::function<std::optional<Rows>(int64_t batch)>;

// Which images form each step of training. An epoch drops its last partial batch.
class Sampler {
 public:
  // `batch_size` counts images over all ranks. Throws InputError if it exceeds `images`.
  Sampler(uint64_t seed, int64_t images, int64_t batch_size);

  int64_t steps_per_epoch() const { return images_ / batch_size_; }

  // Rows [rank * batch_size / ranks, (rank + 1) * batch_size / ranks) of a step, which counts from
  // 0. By default that is the whole global batch.
  Rows rows(int64_t step, int rank = 0, int ranks = 1) const;

  // One rank's rows for the steps [first_step, end_step).
  Plan plan(int64_t first_step, int64_t end_step, int rank = 0, int ranks = 1) const;

 private:
  uint64_t seed_;
  int64_t images_;
  int64_t batch_size_;
};

// The images [begin, end) in order, with a short last batch. An image's position is its index.
Plan in_order(int64_t begin, int64_t end, int64_t batch_size, int64_t epoch = spare_epoch);

}  // namespace swav::loader
