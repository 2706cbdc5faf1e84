#include "checkpoint/run_lock.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <sstream>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"

// The holder is whoever created the highest-numbered lock file. Taking over means creating the next
// number exclusively, so of several jobs that find the same dead holder only one succeeds.
namespace swav::checkpoint {
namespace {

constexpr std::string_view lock_prefix = ".lock-";
constexpr int beats_per_timeout = 20;
constexpr uint64_t max_file_bytes = 4096;

fs::path lock_file(const fs::path& run, int64_t generation) {
  return run / fmt::format("{}{}", lock_prefix, generation);
}

int leading_int(std::string_view text) {
  int number = 0;
  std::from_chars(text.begin(), text.end(), number);
  return std::max(number, 0);
}

// Highest first.
std::vector<int64_t> generations(const fs::path& run) {
  std::vector<int64_t> found;
  std::error_code error;
  for (const fs::path& file : fs::directory_iterator(run, error)) {
    const std::string name = file.filename();
    if (!name.starts_with(lock_prefix)) continue;
    const int generation = leading_int(name.substr(lock_prefix.size()));
    if (lock_file(run, generation).filename() == name) found.push_back(generation);
  }
  if (error) throw Error("cannot list {}: {}; check the folder", run.string(), error.message());
  std::ranges::sort(found, std::greater());
  return found;
}

// Opens the file anew, which is what makes NFS fetch its contents. Empty if it cannot be read.
std::string peek(const fs::path& file) {
  try {
    return read_file(file, max_file_bytes);
  } catch (const InputError&) {
    return {};
  }
}

std::string field(const std::string& signature, std::string_view name) {
  std::istringstream lines(signature);
  for (std::string key, value; lines >> key && std::getline(lines, value);) {
    if (key == name) return std::string(trim(value));
  }
  return {};
}

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

// Equal for two processes only if a pid means the same to both. Empty if that cannot be told.
std::string process_space() {
  std::error_code error;
  const std::string space = fs::read_symlink("/proc/self/ns/pid", error);
  const std::string boot(trim(peek("/proc/sys/kernel/random/boot_id")));
  return error || boot.empty() ? "" : fmt::format("{} {} {}", host_name(), boot, space);
}

struct ProcessStatus {
  std::string state;
  std::string started;  // tells a process from a later one with the same pid
};

ProcessStatus status_of(pid_t pid) {
  const std::string text = peek(fmt::format("/proc/{}/stat", pid));
  std::istringstream fields(text.substr(text.rfind(')') + 1));
  ProcessStatus status;
  fields >> status.state;
  for (int index = 4; index <= 22; ++index) fields >> status.started;  // as proc(5) numbers them
  return status;
}

enum class Holder { alive, dead, unknown };

// A holder keeps its file open, so a copy of that file has no holder.
Holder look_up(const std::string& signature, const fs::path& file) {
  const std::string space = field(signature, "space");
  const pid_t pid = leading_int(field(signature, "pid"));
  if (pid == 0 || space.empty() || space != process_space()) return Holder::unknown;
  if (kill(pid, 0) != 0 && errno == ESRCH) return Holder::dead;
  const ProcessStatus status = status_of(pid);
  if (status.started.empty()) return Holder::unknown;
  if (status.state == "Z" || status.started != field(signature, "started")) return Holder::dead;
  std::error_code hidden;
  for (fs::directory_iterator open(fmt::format("/proc/{}/fd", pid), hidden), end;
       !hidden && open != end; open.increment(hidden)) {
    if (std::error_code closed; fs::equivalent(*open, file, closed)) return Holder::alive;
  }
  return hidden ? Holder::unknown : Holder::dead;
}

std::string name_of(const std::string& signature) {
  const std::string pid = field(signature, "pid");
  return pid.empty() ? "an unknown process"
                     : fmt::format("process {} on {}", pid, field(signature, "host"));
}

// True if the holder is dead, false if it let go. Throws if it is alive.
bool is_abandoned(const fs::path& file, std::chrono::duration<double> timeout) {
  const std::string first = peek(file);
  const auto beat = timeout / beats_per_timeout;
  bool announced = false;
  for (const Stopwatch watch;; std::this_thread::sleep_for(beat / 10)) {
    const Holder holder = look_up(first, file);
    if (holder == Holder::dead) return true;
    const std::string now = peek(file);
    if (std::error_code error; !fs::exists(fs::symlink_status(file, error))) return false;
    // A process that is here and silent is either suspended, or killed and about to vanish.
    const bool is_silent = watch.seconds() > 3 * beat.count();
    if ((now != first && !now.empty()) || (is_silent && holder == Holder::alive)) {
      throw InputError("{} is in use by another job, {}; stop that job, or choose another output",
                       file.parent_path().string(), name_of(now));
    }
    if (watch.seconds() > timeout.count()) return true;
    if (is_silent && !std::exchange(announced, true)) {
      log::info("{} was locked by {}, which is silent; taking over within {}",
                file.parent_path().string(), name_of(first), format_seconds(timeout.count()));
    }
  }
}

}  // namespace

RunLock::RunLock(fs::path run, std::chrono::milliseconds timeout)
    : run_(std::move(run)),
      signature_(fmt::format("version 1\nhost {}\npid {}\nstarted {}\nspace {}\n", host_name(),
                             getpid(), status_of(getpid()).started, process_space())) {
  make_folder(run_);
  for (bool claimed = false; !claimed;) {
    const std::vector<int64_t> held = generations(run_);
    claimed = held.empty() ? claim(1)
                           : is_abandoned(lock_file(run_, held[0]), timeout) && claim(held[0] + 1);
  }
  heartbeat_ =
      std::jthread([this, interval = timeout / beats_per_timeout](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any timer;
        for (uint64_t beat = 1;
             !timer.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); }); ++beat) {
          write_beat(beat);  // If this keeps failing and a rival takes over, check() says so.
        }
      });
}

RunLock::~RunLock() {
  heartbeat_.request_stop();
  heartbeat_.join();
  const bool is_ours = owns_file();
  close(descriptor_);
  if (is_ours) unlink(lock_file(run_, generation_).c_str());
}

void RunLock::check() const {
  const std::vector<int64_t> held = generations(run_);
  if (!held.empty() && held[0] == generation_ && owns_file()) return;
  throw Error("this job lost its lock on {}{}, and stops without writing more", run_.string(),
              held.empty() ? "" : " to " + name_of(peek(lock_file(run_, held[0]))));
}

bool RunLock::claim(int64_t generation) {
  const fs::path file = lock_file(run_, generation);
  generation_ = generation;
  descriptor_ = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0 && errno == EEXIST) return false;
  if (descriptor_ < 0) throw_write_error(run_, errno);

  const int failure = write_beat(0);
  // A listing made during someone else's takeover may have missed a higher number.
  const std::vector<int64_t> held = generations(run_);
  if (failure != 0 || held.empty() || held[0] != generation) {
    close(descriptor_);
    unlink(file.c_str());
    if (failure != 0) throw_write_error(run_, failure);
    return false;
  }
  for (size_t i = 1; i < held.size(); ++i) unlink(lock_file(run_, held[i]).c_str());
  return true;
}

bool RunLock::owns_file() const {
  return peek(lock_file(run_, generation_)).starts_with(signature_);
}

// In place, so that it needs no free space and cannot bring back a file that a rival removed.
int RunLock::write_beat(uint64_t beat) const {
  const std::string text = fmt::format("{}beat {:020}\n", signature_, beat);
  const ssize_t count = pwrite(descriptor_, text.data(), text.size(), 0);
  if (count != std::ssize(text)) return count < 0 ? errno : ENOSPC;
  fdatasync(descriptor_);
  return 0;
}

}  // namespace swav::checkpoint
