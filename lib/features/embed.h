#pragma once

#include "features/trained.h"

namespace swav::features {

// Writes features.npy and images.csv into `folder`, with a row in each for every readable image, in
// the set's order. `with_head` writes the projection head's output for the backbone's. All ranks
// call it, and rank 0 writes.
void embed(const Trained& model, const eval::Extractor& extractor, const dataset::ImageSet& images,
           const fs::path& folder, bool with_head);

}  // namespace swav::features
