#pragma once

#include "embed/feature_cache.h"
#include "eval/few_shot.h"
#include "fit/choice.h"

// A classifier that learns from unlabelled images too.
namespace swav::commands {

// A sample of `all` that is enough to learn from.
dataset::ImageSet sample_unlabelled(const dataset::ImageSet& all);

struct Unlabelled {
  dataset::ImageSet images;
  int64_t used;  // of those
  // For the labelled images, and after them the ones that are used.
  eval::Points features;
  std::vector<int64_t> groups;
};

// It uses one image of each object that has no label, since copies and repeated shots would be each
// other's only neighbours.
Unlabelled join_unlabelled(const EmbeddedSet& labelled, const EmbeddedSet& others);

// It is trained on the labels that eval::spread_labels() gives. For each fold, all of that is done
// again without the fold's groups, so no label comes back to its image through a neighbour.
eval::FittedClassifier fit_by_spreading(const Unlabelled& images, const HeldOut& held_out,
                                        int64_t classes, at::Device device);

}  // namespace swav::commands
