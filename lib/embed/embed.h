#pragma once

#include "eval/extractor.h"

namespace swav::commands {

// Opens a set on every rank, by default as the model reads it, and says what it leaves out. For an
// output folder of embed(), it opens the images listed there.
dataset::ImageSet open_images(const fs::path& source, const eval::Extractor& extractor,
                              const std::optional<image::Reading>& other_reading = {});

// Says what is left out of them. Throws InputError if none is readable, or the ranks' differ.
void check_images(const dataset::ImageSet& images, const dist::World& world);

struct EmbedRequest {
  fs::path images;
  fs::path folder;
  bool with_head = false;  // the projection head's output in place of the backbone's
};

// Writes features.npy and images.csv into `folder`, with a row in each for every readable image, in
// the set's order. All ranks call it, and rank 0 writes.
void embed(const EmbedRequest& request, const eval::Extractor& extractor);

}  // namespace swav::commands
