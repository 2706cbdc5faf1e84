#pragma once

#include <span>
#include <vector>

#include "eval/extractor.h"
#include "eval/points.h"

// Features that outlive a command. The user's cache has a folder for each backbone and view, and in
// it an index for each matrix of features: where it is, and the stamp of each row's image.
namespace swav::commands {

std::vector<int64_t> stamps_of(const dataset::ImageSet& images);

// Notes a matrix that lies outside the cache. A cache that cannot be written is no error.
void remember_features(const eval::Extractor& extractor, const dataset::ImageSet& set,
                       const fs::path& matrix, std::span<const int64_t> stamps);

// The features of a set's readable images, on rank 0, where they stay on disk.
struct StoredFeatures {
  std::vector<int64_t> images;  // in the set's order
  eval::Points points;          // on the CPU
};

// Embeds only the images that the cache lacks, or that have changed. All ranks call it. Throws
// InputError if no image is readable.
StoredFeatures features_of(const eval::Extractor& extractor, const dataset::ImageSet& set);

// Those readable images as a set of their own, which is empty on the other ranks.
struct EmbeddedSet {
  dataset::ImageSet images;
  eval::Points features;

  static EmbeddedSet of(const eval::Extractor& extractor, const dataset::ImageSet& set) {
    const StoredFeatures stored = features_of(extractor, set);
    return {set.subset(stored.images), stored.points};
  }
};

// The same extractor, which takes the backbone's features from the cache, and adds to it.
eval::Extractor with_cache(eval::Extractor extractor);

}  // namespace swav::commands
