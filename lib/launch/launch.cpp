#include "launch/launch.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "launch/socket.h"

namespace swav::launch {
namespace {

int in_range(std::string_view flag, int value, int low, int high) {
  if (value >= low && value <= high) return value;
  throw InputError("{} must be from {} to {}, got {}", flag, low, high, value);
}

int ranks_per_node(const std::string& nproc, const std::function<int()>& count_gpus) {
  if (nproc.empty()) return 1;
  if (nproc == "auto") return std::max(1, count_gpus());
  const std::optional<int> count = parse_int(nproc);
  if (!count) {
    throw InputError("--nproc must be a number, or auto for one rank a GPU, got '{}'", nproc);
  }
  return in_range("--nproc", *count, 1, 1024);
}

StoreAddress store_for(const LaunchOptions& options, int nodes, const Placement& outer,
                       const Environment& environment) {
  StoreAddress store = outer.store;
  if (nodes == 1) {
    store = {.host = loopback};
  } else if (outer.size == 1) {
    store = {.host = environment("MASTER_ADDR").value_or(""),
             .port = master_port(environment, default_port)};
  }
  if (options.master_addr && nodes > 1) store.host = *options.master_addr;
  if (options.master_port) store.port = in_range("--master-port", *options.master_port, 1, 65'535);
  if (store.port != outer.store.port) store.is_launchers = false;
  if (store.host.empty()) {
    throw InputError("a job on {} nodes needs --master-addr, the address of node 0", nodes);
  }
  return store;
}

}  // namespace

std::optional<Placement> plan_launch(const LaunchOptions& options,
                                     const std::function<int()>& count_gpus,
                                     const Environment& environment) {
  const bool is_asked = !options.nproc.empty() || options.nnodes || options.node_rank ||
                        options.master_addr || options.master_port || options.max_restarts != 0;
  if (!is_asked || is_supervised(environment)) return std::nullopt;
  in_range("--max-restarts", options.max_restarts, 0, 1'000'000);
  const int local_size = ranks_per_node(options.nproc, count_gpus);

  const bool flags_say_all = options.nnodes && options.node_rank;
  const Placement outer = flags_say_all ? Placement() : find_supervisor_placement(environment);
  if (outer.local_size > 1) {
    throw InputError(
        "{0} already starts {1} processes on this node, and each would start ranks of its own. "
        "Leave out --nproc and the other launch flags, or have {0} start one process a node",
        outer.launcher, outer.local_size);
  }
  const int nodes = in_range("--nnodes", options.nnodes.value_or(outer.size), 1, 100'000);
  if (outer.size > 1 && nodes != outer.size) {
    throw InputError("--nnodes is {}, but {} runs on {} nodes; leave the flag out", nodes,
                     outer.launcher, outer.size);
  }
  const int node = in_range("--node-rank", options.node_rank.value_or(outer.rank), 0, nodes - 1);
  return Placement{.launcher = "--nproc",
                   .rank = node * local_size,
                   .size = nodes * local_size,
                   .local_size = local_size,
                   .store = store_for(options, nodes, outer, environment)};
}

}  // namespace swav::launch
