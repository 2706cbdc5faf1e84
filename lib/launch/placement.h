#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace swav::launch {

// Looks up an environment variable; an empty one counts as unset.
using Environment = std::function<std::optional<std::string>(const std::string& name)>;
std::optional<std::string> process_environment(const std::string& name);

// The rendezvous endpoint.
struct StoreAddress {
  std::string host;
  int port = 0;
  // torchrun serves it and keeps its keys over restarts; otherwise rank 0 serves it.
  bool is_external = false;
  std::string job;  // tells apart jobs that hit on the same port
};

// This process's place in a job. The default is a job of one process.
struct Placement {
  std::string launcher;  // "--nproc", "torchrun", "mpirun", "srun", or empty
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  StoreAddress store;  // with no host if the launcher names none

  // The device to use of `visible` GPUs, whether a rank sees all of them or only its own.
  int gpu_index(int visible) const { return local_rank % visible; }
};

std::string process_name();  // "process 7 on node3"

// For the log: "rank 1 of 2 under srun: process 7 on node3, local rank 1, cuda:1".
std::string format_placement(const Placement& placement, std::string_view device);

// MASTER_PORT, if it is set.
int master_port(const Environment& environment, int fallback);

// Asks the innermost launcher: --nproc or torchrun, then Open MPI, then a Slurm step. Throws
// InputError for contradictory variables, and in an allocation of several tasks without srun.
Placement find_placement(const Environment& environment = process_environment);

// The same for a supervisor, which uses all of its node and so needs srun only for several nodes.
Placement find_supervisor_placement(const Environment& environment = process_environment);

// The NAME=value entries from which find_placement() gives `placement` to a supervisor's child.
std::vector<std::string> variables_for(const Placement& placement);
bool is_supervised(const Environment& environment = process_environment);

// Whether Slurm gave this job GPUs, which training on the CPU would waste.
bool allocation_has_gpus(const Environment& environment = process_environment);

}  // namespace swav::launch
