#pragma once

#include <functional>
#include <optional>

#include "launch/launch.h"

namespace swav::launch {

// Runs this program's own command line as this node's ranks, and returns the exit status of the
// job. Returns nothing if this process is to do the work itself: it is one of those ranks, or no
// flag asks for any. `count_gpus` is called only for "auto". Check the config first, so that a
// mistake in it is reported once. Call catch_stop_signals() before, and call this on the main
// thread.
std::optional<int> supervise(const LaunchOptions& options, const std::function<int()>& count_gpus,
                             const Environment& environment = process_environment);

}  // namespace swav::launch
