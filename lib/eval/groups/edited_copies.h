#pragma once

#include "base/disjoint_sets.h"
#include "eval/groups/shots.h"
#include "eval/neighbours.h"

namespace swav::eval {

// Finds mirrored, rotated, cropped, padded and recoloured copies among the images that `known` does
// not have together yet, and joins them there. `patterns` are the images as small squares of
// brightness about its mean. Without neighbours `by_features`, only mirrored and turned copies are
// likely to be found. Throws Interrupted on a stop signal.
std::vector<Match> join_edited_copies(const std::vector<dataset::ImageSet>& sets,
                                      const at::Tensor& patterns,
                                      const std::optional<NeighbourGraph>& by_features,
                                      DisjointSets& known);

}  // namespace swav::eval
