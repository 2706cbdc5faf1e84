#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <optional>

#include "checkpoint/format.h"
#include "config/section.h"
#include "distributed/group.h"
#include "state/state.h"

namespace swav::checkpoint {

struct Options {
  config::Duration every = config::minutes(15);  // the caller's loop keeps this time
  int keep = 3;
  std::optional<config::Duration> milestones;

  void read(config::Section section);
};

// Writes a run's checkpoints in the background, one at a time, and removes the old ones. Every rank
// of `group`, a CPU group, has one, and rank 0, which should hold the RunLock, does the writing. A
// write that fails harms no earlier checkpoint, and rank 0's next call of any kind throws its
// Error.
class Store {
 public:
  using Hook = std::function<void()>;

  // Touches no file.
  Store(fs::path run, const Options& options, int64_t steps_per_epoch,
        const dist::Group& group = dist::alone());

  // Whether the caller must save after this step, however recently it did.
  bool is_milestone(int64_t step) const;

  // Called by all ranks together. Waits for the write before, copies the state to rank 0's memory
  // and returns. `before_commit` runs on the writing thread just before the file gets its name, and
  // cancels the checkpoint by throwing.
  void save(const State& state, RunInfo info, Hook before_commit = {});

  // The same for the run's best checkpoint, which replaces the one before and is never resumed
  // from.
  void save_best(const State& state, RunInfo info, Hook before_commit = {});

  // Returns at once, and is cheap enough for every step.
  void throw_if_failed();

  // Returns when rank 0's last checkpoint is safe on disk. The destructor waits too, but is silent.
  void wait();

 private:
  void start_writing(const State& state, RunInfo info, Hook before_commit, bool is_best);

  fs::path run_;
  int keep_;
  int64_t milestone_steps_;  // 0: none
  const dist::Group& group_;
  std::future<void> writing_;
};

}  // namespace swav::checkpoint
