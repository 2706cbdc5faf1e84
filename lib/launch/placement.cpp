#include "launch/placement.h"

#include <cstdlib>

#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/text.h"
#include "launch/slurm.h"
#include "launch/socket.h"

namespace swav::launch {
namespace {

constexpr auto supervised_mark = "SWAV_SUPERVISED";

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  bool has(const std::string& name) const { return environment_(name).has_value(); }
  std::string text(const std::string& name) const { return environment_(name).value_or(""); }

  int number(const std::string& name, int low, int high, std::optional<int> fallback = {}) const {
    if (fallback && !has(name)) return *fallback;
    const std::string value = text(name);
    const std::optional<int> number = parse_int(value);
    if (!number || *number < low || *number > high) {
      throw InputError("the environment variable {} must be a number from {} to {}, but is {}",
                       name, low, high, has(name) ? fmt::format("'{}'", value) : "not set");
    }
    return *number;
  }

  int count(const std::string& name, std::optional<int> fallback = {}) const {
    return number(name, 1, 1'000'000, fallback);
  }

 private:
  const Environment& environment_;
};

// Every rank of a job derives the same port, below those that the kernel hands out.
int port_for(const std::string& job) { return 20'000 + static_cast<int>(hash(job) % 10'000); }

Placement from_torchrun(const Variables& variables) {
  Placement place{.launcher = variables.has(supervised_mark) ? "--nproc" : "torchrun"};
  place.size = variables.count("WORLD_SIZE");
  place.rank = variables.number("RANK", 0, place.size - 1);
  // Scripts that export these variables by hand often leave out the local ones.
  const bool is_local = is_loopback(variables.text("MASTER_ADDR"));
  place.local_size = variables.count("LOCAL_WORLD_SIZE", is_local ? place.size : 1);
  place.local_rank = variables.number("LOCAL_RANK", 0, place.size - 1, is_local ? place.rank : 0);
  place.store = {.port = default_port,
                 .is_external = variables.text("TORCHELASTIC_USE_AGENT_STORE") == "True",
                 .job = variables.text("TORCHELASTIC_RUN_ID")};
  return place;
}

Placement from_open_mpi(const Variables& variables) {
  Placement place{.launcher = "mpirun"};
  place.size = variables.count("OMPI_COMM_WORLD_SIZE");
  place.rank = variables.number("OMPI_COMM_WORLD_RANK", 0, place.size - 1);
  place.local_size = variables.count("OMPI_COMM_WORLD_LOCAL_SIZE");
  place.local_rank = variables.number("OMPI_COMM_WORLD_LOCAL_RANK", 0, place.local_size - 1);
  place.store.job = variables.text("PMIX_NAMESPACE") + variables.text("OMPI_MCA_ess_base_jobid");
  place.store.port = port_for(place.store.job);
  if (variables.has("SLURM_JOB_NODELIST")) {
    place.store.host = slurm::first_host(variables.text("SLURM_JOB_NODELIST"));
  }
  return place;
}

Placement from_slurm_step(const Variables& variables) {
  Placement place{.launcher = "srun"};
  place.size = variables.count("SLURM_STEP_NUM_TASKS");
  place.rank = variables.number("SLURM_PROCID", 0, place.size - 1);
  place.local_size = slurm::tasks_on_node(variables.text("SLURM_STEP_TASKS_PER_NODE"),
                                          variables.number("SLURM_NODEID", 0, place.size - 1));
  place.local_rank = variables.number("SLURM_LOCALID", 0, place.local_size - 1);
  place.store.job = variables.text("SLURM_JOB_ID") + "." + variables.text("SLURM_STEP_ID");
  place.store.port = port_for(place.store.job);
  place.store.host = slurm::first_host(variables.text("SLURM_STEP_NODELIST"));
  return place;
}

// Whether this is a command typed in the shell of `srun --pty`. The tasks of an srun that is typed
// there inherit the shell's variables, but not its terminal.
bool is_in_pty_shell(const Variables& variables) {
  const std::string task = variables.text("SLURM_TASK_PID");
  if (!variables.has("SLURM_PTY_PORT") || task == std::to_string(getpid())) return false;
  std::error_code unknown;
  const fs::path stream = fmt::format("/proc/{}/fd/2", task.empty() ? "self" : task);
  return fs::read_symlink(stream, unknown).parent_path() == "/dev/pts";
}

// A shell from salloc or `srun --pty` is a step too, but only one of its tasks runs the command.
bool in_slurm_step(const Variables& variables) {
  constexpr uint64_t first_reserved_step = 0xfffffffa;
  return variables.has("SLURM_STEP_NUM_TASKS") && !is_in_pty_shell(variables) &&
         std::strtoull(variables.text("SLURM_STEP_ID").c_str(), nullptr, 10) < first_reserved_step;
}

// Launchers nest, and the inner one inherits the variables of the outer.
std::optional<Placement> from_innermost_launcher(const Variables& variables) {
  if (variables.has("RANK") && variables.has("WORLD_SIZE")) return from_torchrun(variables);
  if (variables.has("OMPI_COMM_WORLD_SIZE")) return from_open_mpi(variables);
  if (in_slurm_step(variables)) return from_slurm_step(variables);
  return std::nullopt;
}

std::optional<Placement> from_launcher(const Environment& environment) {
  const Variables variables(environment);
  std::optional<Placement> place = from_innermost_launcher(variables);
  if (!place) return std::nullopt;
  StoreAddress& store = place->store;
  if (variables.has("MASTER_ADDR")) store.host = variables.text("MASTER_ADDR");
  store.port = master_port(environment, store.port);
  if (place->local_size == place->size && !store.is_external) store.host = loopback;
  return place;
}

[[noreturn]] void throw_missing_srun(int count, std::string_view things) {
  throw InputError(
      "this Slurm allocation has {} {}, but swav-train was not started by srun, so only one would "
      "work. Put srun in front of the command; on one node, --nproc N starts N ranks without it",
      count, things);
}

}  // namespace

std::optional<std::string> process_environment(const std::string& name) {
  const char* const value = std::getenv(name.c_str());
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

std::string process_name() {
  utsname names{};
  uname(&names);
  return fmt::format("process {} on {}", getpid(), names.nodename);
}

std::string format_placement(const Placement& placement, std::string_view device) {
  return fmt::format("rank {} of {} {}{}: {}, local rank {}, {}", placement.rank, placement.size,
                     placement.launcher.empty() ? "with no launcher" : "under ", placement.launcher,
                     process_name(), placement.local_rank, device);
}

int master_port(const Environment& environment, int fallback) {
  return Variables(environment).number("MASTER_PORT", 1, 65'535, fallback);
}

Placement find_placement(const Environment& environment) {
  const Variables variables(environment);
  if (const std::optional<Placement> place = from_launcher(environment)) {
    if (place->size > 1 && place->store.host.empty()) {
      throw InputError(
          "the ranks are on several nodes, and nothing says which holds rank 0. Set MASTER_ADDR to "
          "that host (with mpirun: -x MASTER_ADDR=HOST)");
    }
    return *place;
  }
  if (const int size = variables.count("WORLD_SIZE", 1); size > 1) {
    throw InputError(
        "WORLD_SIZE is {}, but RANK is not set. Start the ranks with --nproc, torchrun, srun or "
        "mpirun, or unset WORLD_SIZE to train as one process",
        size);
  }
  if (const int tasks = variables.count("SLURM_NTASKS", 1); tasks > 1) {
    throw_missing_srun(tasks, "tasks");
  }
  return find_supervisor_placement(environment);
}

Placement find_supervisor_placement(const Environment& environment) {
  const Variables variables(environment);
  if (const std::optional<Placement> place = from_launcher(environment)) return *place;
  if (const int nodes = variables.count("SLURM_JOB_NUM_NODES", 1); nodes > 1) {
    throw_missing_srun(nodes, "nodes");
  }
  return {};
}

std::vector<std::string> variables_for(const Placement& placement) {
  return {
      fmt::format("{}=1", supervised_mark),
      fmt::format("RANK={}", placement.rank),
      fmt::format("WORLD_SIZE={}", placement.size),
      fmt::format("LOCAL_RANK={}", placement.local_rank),
      fmt::format("LOCAL_WORLD_SIZE={}", placement.local_size),
      fmt::format("MASTER_ADDR={}", placement.store.host),
      fmt::format("MASTER_PORT={}", placement.store.port),
      fmt::format("TORCHELASTIC_USE_AGENT_STORE={}",
                  placement.store.is_external ? "True" : "False"),
      fmt::format("TORCHELASTIC_RUN_ID={}", placement.store.job),
  };
}

bool is_supervised(const Environment& environment) {
  return environment(supervised_mark).has_value();
}

bool allocation_has_gpus(const Environment& environment) {
  // The first two list device numbers, so "0" there is one GPU.
  return environment("SLURM_STEP_GPUS") || environment("SLURM_JOB_GPUS") ||
         environment("SLURM_GPUS_ON_NODE").value_or("0") != "0";
}

}  // namespace swav::launch
