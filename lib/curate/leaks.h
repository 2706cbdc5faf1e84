#pragma once

#include "embed/feature_cache.h"
#include "outputs/table.h"

namespace swav::commands {

// The readable images of a set, with a row of features for each.
struct EmbeddedSet {
  dataset::ImageSet images;
  const StoredFeatures& features;
};

// Adds a row to `table` for each of `own` that has a copy or another shot among `against`, with
// that image's path and a score. Returns its part of the page.
std::string list_leaks(const EmbeddedSet& own, const EmbeddedSet& against, Table& table);

}  // namespace swav::commands
