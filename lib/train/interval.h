#pragma once

#include <cstdint>

#include "base/stopwatch.h"
#include "config/duration.h"

namespace swav::train {

// Something that is done every so many steps or seconds, and at the last step. Clocks differ, so
// ranks ask rank 0's.
class Interval {
 public:
  Interval(const config::Duration& every, int64_t steps_per_epoch, int64_t total_steps)
      : every_(every), steps_per_epoch_(steps_per_epoch), total_steps_(total_steps) {}

  bool is_due(int64_t steps_completed) const {
    if (steps_completed == total_steps_) return true;
    return every_.is_clock_time() ? since_done_.seconds() >= every_.seconds()
                                  : steps_completed % every_.steps(steps_per_epoch_) == 0;
  }

  void done() { since_done_.restart(); }

 private:
  config::Duration every_;
  int64_t steps_per_epoch_;
  int64_t total_steps_;
  Stopwatch since_done_;
};

}  // namespace swav::train
