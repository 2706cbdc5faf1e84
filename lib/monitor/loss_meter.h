#pragma once

#include <cstdint>
#include <optional>

#include <ATen/core/Tensor.h>

#include "state/state.h"

namespace swav::monitor {

// A step's outcome. Each is a scalar on the device, and the same on every rank.
struct StepResult {
  at::Tensor loss;          // the mean over the ranks
  at::Tensor accepted;      // bool
  at::Tensor lowers_scale;  // bool: it was rejected only so that fp16's loss scale could fall
};

// The sums behind the next log line, and the run of rejected steps. They stay on the device, so
// that no step waits for it, and are part of the state, so that a resume changes no line.
class LossMeter {
 public:
  struct Reading {
    std::optional<double> loss;  // the mean of the finite ones
    int64_t skipped = 0;
    // The step, counted from 1, that first made `limit` rejections in a row, not counting those
    // that lowered the loss scale.
    std::optional<int64_t> failed_step;
  };

  LossMeter(State& state, at::Device device, int64_t limit);

  void add(int64_t steps_completed, const StepResult& result);

  // Waits for the device.
  Reading read() const;

  // Starts the next line.
  void clear();

 private:
  at::Tensor sums_;
  int64_t limit_;
};

}  // namespace swav::monitor
