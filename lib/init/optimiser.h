#pragma once

#include "init/outline.h"

// The settings that follow from a run's length and batch.
namespace swav::init {

struct Plan {
  bool is_quick;  // a small network from scratch, set as in the quick recipe
  int64_t images;
  int64_t batch;
  int64_t steps_per_epoch;
  int64_t steps;
};

// For the methods that cluster. `settings` are those of the outline.
void propose_prototypes(config::Builder& config, const Inputs& inputs,
                        const train::Settings& settings, const Plan& plan);

// The optimiser, its learning rates and their schedule.
void propose_optimisation(config::Builder& config, const Inputs& inputs,
                          const train::Settings& settings, const Plan& plan);

}  // namespace swav::init
