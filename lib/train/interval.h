#pragma once

#include <cstdint>

#include "base/stopwatch.h"
#include "config/duration.h"
#include "train/job.h"

namespace swav::train {

// Something that is done every so many steps or seconds, and at the last step. Clocks differ, so
// rank 0 decides.
class Interval {
 public:
  Interval(const config::Duration& every, const Job& job) : every_(every), job_(job) {}

  bool is_due(int64_t steps_completed) const {
    if (steps_completed == job_.total_steps) return true;
    return every_.is_clock_time() ? since_done_.seconds() >= every_.seconds()
                                  : steps_completed % every_.steps(job_.steps_per_epoch) == 0;
  }

  void done() { since_done_.restart(); }

 private:
  config::Duration every_;
  const Job& job_;
  Stopwatch since_done_;
};

}  // namespace swav::train
