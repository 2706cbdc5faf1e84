#pragma once

#include <string>

#include "checkpoint/checkpoint.h"
#include "train/job.h"

// Whether a job is the same run as the one that it would continue.
namespace swav::train {

// The form in which a checkpoint remembers its images.
std::string describe_images(const dataset::ImageSet& images);

bool has_other_images(const Job& job, const checkpoint::Checkpoint& start);

// These list what has changed. Unless `may_differ`, they throw InputError if that would make it
// another run.
void check_changes(const Job& job, const checkpoint::Checkpoint& start, bool may_differ);
void check_changes(const Job& job, const fs::path& config_file, bool may_differ);

}  // namespace swav::train
