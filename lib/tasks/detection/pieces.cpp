#include "tasks/detection/pieces.h"

#include <algorithm>
#include <utility>

namespace swav::tasks {
namespace {

// Shares of a crop. At an object's end, a piece is only half as long as elsewhere.
constexpr double least_first_piece = 0.75;
constexpr double least_end_piece = 0.5;
constexpr double longest_in_one_piece = 4 / 3.0;  // with which a piece has an IoU of 0.75

constexpr double least_overlap = 0.5;  // of the shorter box or of a crop, along each axis

// A piece with a lower share of the chain's score is dropped, and does not lengthen it.
constexpr double least_relative_score = 0.5;

double length(const dataset::Box& box, int axis) { return axis == 0 ? box.width : box.height; }

}  // namespace

bool Pieces::may_be_one(const dataset::Box& box, int axis) const {
  return length(box, axis) >= least_first_piece * crop_.at(axis) && labels_.contains(box.label);
}

bool Pieces::takes_several(const dataset::Box& object) const {
  return std::max(object.width / crop_[0], object.height / crop_[1]) > longest_in_one_piece;
}

bool Pieces::absorb(eval::Detection& whole, const eval::Detection& piece) const {
  if (whole.box.label != piece.box.label) return false;
  std::array<double, 4> joined = whole.box.corners();
  const std::array<double, 4> other = piece.box.corners();
  bool is_along = false;
  for (const int axis : {0, 1}) {
    double& start = joined.at(axis);
    double& end = joined.at(axis + 2);
    const double overlap = std::min(end, other.at(axis + 2)) - std::max(start, other.at(axis));
    if (overlap < least_overlap * std::min({end - start, length(piece.box, axis), crop_.at(axis)}))
      return false;
    if (!may_be_one(whole.box, axis) || length(piece.box, axis) < least_end_piece * crop_.at(axis))
      continue;
    is_along = true;
    start = std::min(start, other.at(axis));
    end = std::max(end, other.at(axis + 2));
  }
  if (is_along && piece.score >= least_relative_score * whole.score)
    whole.box = whole.box.spanning({joined[0], joined[1]}, {joined[2], joined[3]});
  return is_along;
}

// Two chains may grow into each other, so it goes on until none does.
void Pieces::join(std::vector<eval::Detection>& found) const {
  std::vector<eval::Detection> kept;
  while (true) {
    std::vector<size_t> chains;
    for (const eval::Detection& each : found) {
      if (std::ranges::any_of(chains, [&](size_t chain) { return absorb(kept[chain], each); }))
        continue;
      if (may_be_one(each.box, 0) || may_be_one(each.box, 1)) chains.push_back(kept.size());
      kept.push_back(each);
    }
    if (kept.size() == found.size()) return;
    found = std::exchange(kept, {});
  }
}

}  // namespace swav::tasks
