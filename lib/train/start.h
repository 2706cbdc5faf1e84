#pragma once

#include "base/error.h"
#include "base/files.h"
#include "config/node.h"

namespace swav::train {

// Points `output` at the folder of this config.yaml, if its run has been moved or copied there.
config::Node follow_folder(config::Node config, const fs::path& file);

// Gives a config the inherited_keys of the run that it would resume, where it leaves them unset.
config::Node follow_run(config::Node config);

// Lets the keys that a config leaves unset follow model.init: the architecture with its family's
// keys, and the normalisation. A run that has begun follows its own config.yaml, so a resume reads
// no source. See Family::follows_local_init for the one exception.
config::Node follow_init(config::Node config);

// For data.channels other than rgb, fills in the count of bands and their statistics: from the run
// that it resumes, from model.init, or else from a sample of the images.
config::Node follow_bands(config::Node config);

// Makes it a plain failure if a new run's server has never answered. Slurm would otherwise requeue
// a job with a mistyped address for ever.
void refuse_unknown_server(const fs::path& run, const Unavailable& error);

}  // namespace swav::train
