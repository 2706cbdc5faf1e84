#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "config/section.h"

namespace swav::optim {

// From `first` to `last` along half a cosine, as `progress` goes from 0 to 1.
double along_cosine(double first, double last, double progress);

// The config section `schedule`: the learning rate as a pure function of the step.
struct Schedule {
  enum class Name { cosine, step, constant, polynomial };

  Name name = Name::cosine;
  config::Duration warmup = config::epochs(0);
  double start_lr = 0;
  double final_lr = 0.0006;
  std::vector<config::Duration> milestones;
  double factor = 0.1;
  double power = 0.9;
  std::optional<config::Duration> horizon;
  bool by_epoch = false;

  void read(config::Section section);

  // The learning rate at `step`, counted from 0. Warm-up ends at `peak`.
  double rate(double peak, int64_t step, int64_t total_steps, int64_t steps_per_epoch) const;
};

}  // namespace swav::optim
