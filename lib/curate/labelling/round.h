#pragma once

#include "curate/curate.h"
#include "curate/labelling/labelling.h"

namespace swav::commands {

// The readable images of --labelled.
struct EarlierLabels {
  LabelledSet all;
  StoredFeatures features;
};

// Writes whichever of selected.csv, label_issues.csv and label.html the request asks for, and
// returns their part of the gallery. `duplicates` are groups of the set's images. Rank 0 calls it.
std::string prepare_labelling(const CurateRequest& request, const eval::Extractor& extractor,
                              const EmbeddedSet& set,
                              const std::vector<std::vector<int64_t>>& duplicates,
                              const std::optional<EarlierLabels>& earlier);

// Throws InputError if `images` are fewer than `wanted`.
void require_enough(int64_t wanted, int64_t images, std::string_view noun);

}  // namespace swav::commands
