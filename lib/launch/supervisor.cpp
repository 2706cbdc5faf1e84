#include "launch/supervisor.h"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "launch/signals.h"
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
  if (store.port != outer.store.port) store.is_external = false;
  if (store.host.empty()) {
    throw InputError("a job on {} nodes needs --master-addr, the address of node 0", nodes);
  }
  return store;
}

using Words = std::vector<std::string>;

constexpr auto poll_interval = std::chrono::milliseconds(20);
// When one rank has ended badly, the others' watchdogs end them well within this.
constexpr double grace_seconds = 3;

struct Command {
  fs::path program;
  Words arguments;

  static Command of_this_process() {
    Command command{.program = fs::read_symlink("/proc/self/exe")};
    std::istringstream line(read_file("/proc/self/cmdline"));
    for (std::string word; std::getline(line, word, '\0');) command.arguments.push_back(word);
    return command;
  }
};

Words environment_with(Words variables) {
  const Words own = variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view name(*entry, std::strcspn(*entry, "=") + 1);
    const auto replaces_it = [&](const std::string& other) { return other.starts_with(name); };
    if (std::ranges::none_of(own, replaces_it)) variables.emplace_back(*entry);
  }
  return variables;
}

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers(words.size() + 1, nullptr);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// Ranks stay in the supervisor's process group, so that a terminal's keys reach them all.
pid_t start_rank(Command command, const Placement& placement) {
  Words variables = environment_with(variables_for(placement));
  const std::vector<char*> argv = pointers_to(command.arguments);
  const std::vector<char*> envp = pointers_to(variables);
  const pid_t supervisor = getpid();

  defer_stop_signals();
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == supervisor) execve(command.program.c_str(), argv.data(), envp.data());
    _exit(127);
  }
  const int error = errno;
  catch_stop_signals();
  if (child < 0) throw Error("cannot start rank {}: {}", placement.rank, std::strerror(error));
  return child;
}

// The job's exit status if a rank ends with the wait status `raw`. Logs a crash.
int report_exit(int rank, int raw) {
  const bool killed = WIFSIGNALED(raw);
  const int status = killed ? WTERMSIG(raw) : WEXITSTATUS(raw);
  if (!killed && (status <= exit_status::bad_input || status == exit_status::stopped))
    return status;
  log::write(
      log::Level::error,
      killed ? fmt::format("rank {} was ended by signal {} ({}){}", rank, status, strsignal(status),
                           status == SIGKILL ? "; unless someone killed it, memory ran out" : "")
             : fmt::format("rank {} exited with status {}", rank, status));
  return exit_status::failed;
}

// One attempt at the job on this node. The first exit status other than 0 is the result, since
// later ones follow from it.
int run_ranks(const Command& command, Placement placement) {
  std::map<pid_t, int> running;
  for (; placement.local_rank < placement.local_size; ++placement.local_rank, ++placement.rank)
    running[start_rank(command, placement)] = placement.rank;

  int status = 0;
  Stopwatch since_first_exit;
  const auto reap = [&](const auto& entry) {
    const auto [pid, rank] = entry;
    int raw = 0;
    if (waitpid(pid, &raw, WNOHANG) != pid) return false;
    if (status == 0) {
      status = report_exit(rank, raw);
      since_first_exit.restart();
    }
    return true;
  };
  const auto signal_all = [&](int number) {
    for (const auto& [pid, rank] : running) kill(pid, number);
  };
  for (bool is_forwarded = false;; std::this_thread::sleep_for(poll_interval)) {
    std::erase_if(running, reap);
    if (running.empty()) return status;
    if ((stop_requested() || status != 0) && !std::exchange(is_forwarded, true))
      signal_all(SIGTERM);
    if (status != 0 && since_first_exit.seconds() > grace_seconds) signal_all(SIGKILL);
  }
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

std::optional<int> supervise(const LaunchOptions& options, const std::function<int()>& count_gpus,
                             const Environment& environment) {
  std::optional<Placement> first = plan_launch(options, count_gpus, environment);
  if (!first) return std::nullopt;
  std::optional<Socket> reserved;
  if (first->store.port == 0) {
    first->store.port =
        first->size > 1 ? reserved.emplace(Socket::reserve_port()).port() : default_port;
  }
  std::signal(SIGCHLD, SIG_DFL);  // An inherited "ignore" would discard the exit statuses.

  const Command command = Command::of_this_process();
  for (int restarts = 0;; ++restarts) {
    const int status = run_ranks(command, *first);
    if (status != exit_status::failed || restarts == options.max_restarts || stop_requested())
      return status;
    log::warn("restarting the ranks ({} of at most {})", restarts + 1, options.max_restarts);
  }
}

}  // namespace swav::launch
