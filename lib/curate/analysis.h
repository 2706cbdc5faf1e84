#pragma once

#include <vector>

#include "curate/appearance.h"
#include "embed/feature_cache.h"
#include "outputs/table.h"

// What `curate` finds, by one process. Images are rows of the features and of the appearance, which
// show the same ones. Each function throws Interrupted on a stop signal.
namespace swav::commands {

// float32 [images], on the CPU.
struct Isolation {
  at::Tensor distances;  // from an image's features, at unit length, to its neighbours'
  at::Tensor scores;     // 0 for the median image, and about 1 at the ninth decile
};

Isolation measure_isolation(const StoredFeatures& features, const Appearance& appearance,
                            at::Device device);

// The groups of two or more, the largest first.
std::vector<std::vector<int64_t>> find_duplicates(const dataset::ImageSet& images,
                                                  const StoredFeatures& features,
                                                  const Appearance& appearance,
                                                  const Isolation& isolation, at::Device device);

// `count` of `candidates`, each the most representative of those that earlier choices do not cover.
std::vector<int64_t> select_varied(const StoredFeatures& features,
                                   std::span<const int64_t> candidates, int64_t count,
                                   uint64_t seed, at::Device device);

// The readable images of a set, with a row of features for each.
struct EmbeddedSet {
  dataset::ImageSet images;
  const StoredFeatures& features;
};

// Adds a row to `table` for each of `own` that has a copy or another shot among `against`, with
// that image's path and a score. Returns its part of the page.
std::string list_leaks(const EmbeddedSet& own, const EmbeddedSet& against, Table& table);

}  // namespace swav::commands
