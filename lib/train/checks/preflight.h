#pragma once

#include "train/job.h"
#include "train/learner.h"

namespace swav::train {

// Warns, before the first step, of settings that can never take effect or that suit the data badly.
void warn_about_settings(const Job& job, const Objective& objective);

}  // namespace swav::train
