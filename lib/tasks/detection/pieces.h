#pragma once

#include <set>

#include "eval/metrics/coco.h"

namespace swav::tasks {

// A detector that has learned from parts of images gives an object that is longer than its crops as
// a chain of overlapping boxes, each about as long as a crop. These are its pieces.
class Pieces {
 public:
  // `crop` is a width and a height in the boxes' units. Only boxes with those labels are pieces.
  Pieces(std::array<double, 2> crop, std::set<int> labels)
      : crop_(crop), labels_(std::move(labels)) {}

  // Whether the box is long enough to be one, across (0) or down (1).
  bool may_be_one(const dataset::Box& box, int axis) const;

  // Whether an object is so long that one piece of it would be a poor box.
  bool takes_several(const dataset::Box& object) const;

  // Makes one detection of each chain, with its best score. They are sorted, and stay so.
  void join(std::vector<eval::Detection>& found) const;

 private:
  // If `piece` belongs to `whole`, lengthens that by it and returns true.
  bool absorb(eval::Detection& whole, const eval::Detection& piece) const;

  std::array<double, 2> crop_;
  std::set<int> labels_;
};

}  // namespace swav::tasks
