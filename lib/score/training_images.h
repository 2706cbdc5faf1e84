#pragma once

#include <optional>

#include "dataset/image_set.h"
#include "distributed/world.h"
#include "model/model.h"

// The way from the weights of a run back to its images, which a score must leave out.
namespace swav::commands {

// Notes in the user's cache which run an exported file is of, if that is known of the `source`
// that it was made from. An export is shared, so it holds no paths.
void remember_run(const weights::Weights& source, const fs::path& exported);

// Those of a checkpoint, or of such an export. Nothing if the run is unknown, or if the images are
// gone, which it says with `warns`.
std::optional<dataset::ImageSet> find_training_images(const model::Model& model, bool warns,
                                                      const dist::World& world);

}  // namespace swav::commands
