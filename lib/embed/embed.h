#pragma once

#include "eval/extractor.h"

namespace swav::commands {

// Opens a set on every rank as the model reads it, and says what it leaves out. What embed() wrote
// stands for its images.
dataset::ImageSet open_images(const fs::path& source, const eval::Extractor& extractor);
dataset::ImageSet open_images(const fs::path& source, image::Reading reading,
                              const dist::World& world);

// Says what is left out of them. Throws InputError if none is readable, or the ranks' differ.
void check_images(const dataset::ImageSet& images, const dist::World& world);

// Writes features.npy and images.csv into `folder`, with a row in each for every readable image, in
// the set's order. `with_head` writes the projection head's output for the backbone's. All ranks
// call it, and rank 0 writes.
void embed(const eval::Extractor& extractor, const dataset::ImageSet& images,
           const fs::path& folder, bool with_head);

}  // namespace swav::commands
