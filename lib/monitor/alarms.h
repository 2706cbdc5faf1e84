#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "monitor/health.h"

namespace swav::monitor {

struct Warning {
  std::string name;
  std::string message;  // what was seen, and what to change
};

// Checks the health metrics over windows long enough to average out noise. Each warning comes once
// in a run, at the same step however often the run is resumed.
class Alarms {
 public:
  Alarms(State& state, int64_t total_steps, const methods::AveragedMetrics& own = {});

  // Takes the reading of the line at `steps_completed`.
  std::vector<Warning> check(int64_t steps_completed, const Health::Reading& reading,
                             const methods::Diagnostics& diagnostics);

 private:
  std::optional<std::string> find_collapse(const Health::Reading& reading,
                                           const methods::AveragedMetrics& own);
  std::optional<std::string> find_queue_rise(int64_t steps_completed,
                                             const Health::Reading& reading, int64_t queue_step);

  at::Tensor memory_;      // on the CPU
  std::span<double> own_;  // in the state too: the window's means of the method's own metrics
  double max_flat_steps_;  // the steps for which a loss may sit at ln K
};

// Notices a run that mostly waits for its images. It goes by the clock, so it has no state.
class LoaderAlarm {
 public:
  // Counts a step that took `seconds`, of which `waited` for data.
  void add_step(double seconds, double waited);

  // Checks each full minute of steps.
  std::optional<Warning> check();

 private:
  int64_t steps_ = 0;
  double seconds_ = 0;
  double waited_ = 0;
};

}  // namespace swav::monitor
