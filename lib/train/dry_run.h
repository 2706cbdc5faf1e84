#pragma once

#include <string>

#include "train/settings.h"

namespace swav::train {

// Makes every check that needs neither the device nor the run folder, and returns the resolved
// config with what follows from it on `ranks` ranks as comments.
std::string dry_run(const Settings& settings, int ranks);

}  // namespace swav::train
