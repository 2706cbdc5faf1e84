#pragma once

#include <vector>

#include "base/disjoint_sets.h"
#include "curate/appearance.h"
#include "embed/feature_cache.h"
#include "eval/few_shot.h"
#include "eval/neighbours.h"
#include "outputs/table.h"

// What `curate` finds, by one process. Images are rows of the features and of the appearance, which
// show the same ones. Each function throws Interrupted on a stop signal.
namespace swav::commands {

// In these, `by_features` has the neighbours by the features at unit length.

// float32 [images]: 0 for the median image, and about 1 at the ninth decile.
at::Tensor outlier_scores(const Appearance& appearance, const eval::NeighbourGraph& by_features);

// The groups of two or more, the largest first.
std::vector<std::vector<int64_t>> find_duplicates(const dataset::ImageSet& images,
                                                  const Appearance& appearance,
                                                  const eval::NeighbourGraph& by_features);

// The labels that there are so far, and a classifier of them.
struct KnownLabels {
  eval::Examples examples;
  int64_t classes;
  std::vector<int64_t> groups;
  eval::FittedClassifier classifier;
};

struct Selection {
  eval::Points features;
  std::vector<int64_t> candidates;
  int64_t count;
  uint64_t seed;
  at::Device device;

  // Each is the most typical of images that those before it do not stand for.
  std::vector<int64_t> first() const;

  // In turn, an image that the classifier is unsure of and no label is near, and a typical one of
  // those that it takes for a rare class.
  std::vector<int64_t> next(const KnownLabels& known) const;
};

struct LabelIssue {
  int64_t image;
  int64_t suggestion;
  double probability;  // of that class
};

// A class that has too few examples left to be learned says nothing against one of them.
constexpr int64_t least_labels_of_a_class = 4;

struct LabelCheck {
  int64_t checked;
  std::vector<LabelIssue> issues;  // the labels that are probably wrong, the surest first
};

LabelCheck check_labels(const KnownLabels& known);

// Adds a row to `table` for each of `own` that has a copy or another shot among `against`, with
// that image's path and a score. Returns its part of the page.
std::string list_leaks(const EmbeddedSet& own, const EmbeddedSet& against, Table& table);

}  // namespace swav::commands
