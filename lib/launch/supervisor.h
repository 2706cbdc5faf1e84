#pragma once

#include <functional>
#include <optional>
#include <string>

#include "launch/placement.h"

namespace swav::launch {

// The launch flags, as in torchrun. Under srun or mpirun with one task a node, those about nodes
// default to what that launcher says.
struct LaunchOptions {
  std::string nproc;  // a number, or "auto" for one a GPU; empty if not given
  std::optional<int> nnodes;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  int max_restarts = 0;
};

// The place of the first rank that the flags ask for on this node, if any. A port of 0 means a free
// one.
std::optional<Placement> plan_launch(const LaunchOptions& options,
                                     const std::function<int()>& count_gpus,
                                     const Environment& environment = process_environment);

// Runs this program's own command line as this node's ranks, and returns the exit status of the
// job. Returns nothing if this process is to do the work itself: it is one of those ranks, or no
// flag asks for any. `count_gpus` is called only for "auto". Check the config first, so that a
// mistake in it is reported once. Call catch_stop_signals() before, and call this on the main
// thread.
std::optional<int> supervise(const LaunchOptions& options, const std::function<int()>& count_gpus,
                             const Environment& environment = process_environment);

}  // namespace swav::launch
