#pragma once

#include <vector>

#include "eval/metrics/coco.h"

// SSD's default boxes (Liu et al., 2016), and the way from objects to them and back. Lengths are
// shares of the image.
namespace swav::tasks {

struct BoxMap {
  int64_t side;
  double step;
  double size;
  double next_size;
  int64_t most_ratio;  // It has the ratios from 2 to this, both ways up.

  int64_t shapes() const { return 2 * most_ratio; }
};

class DefaultBoxes {
 public:
  static constexpr int coded_values = 5;  // the four offsets, and the class with 0 for background

  // In the order of maps, shapes, rows and columns.
  explicit DefaultBoxes(const std::vector<BoxMap>& maps);

  int64_t size() const { return std::ssize(middles_); }
  const std::vector<std::array<float, 4>>& middles() const {
    return middles_;
  }  // x, y, width, height

  // Fills `out`, [coded_values, size()].
  void encode(std::span<const dataset::Box> objects, float* out) const;

  // From [4, size()] and [1 + classes, size()]: the best 200 that suppression leaves, best first.
  std::vector<eval::Detection> decode(const float* offsets, const float* probabilities,
                                      int classes) const;

 private:
  std::vector<std::array<float, 4>> middles_;
  std::vector<dataset::Box> boxes_;
};

}  // namespace swav::tasks
