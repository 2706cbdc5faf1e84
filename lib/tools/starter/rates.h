#pragma once

#include "tools/starter/sketch.h"

// The settings that follow from a run's length and batch.
namespace swav::tools {

struct Plan {
  bool is_quick;  // a small network from scratch, set as in the quick recipe
  int64_t images;
  int64_t batch;
  int64_t steps_per_epoch;
  int64_t steps;
};

// For the methods that cluster. `settings` are those of the sketch.
void propose_prototypes(Draft& draft, const StarterInputs& inputs, const train::Settings& settings,
                        const Plan& plan);

// The optimiser, its rates and their schedule.
void propose_rates(Draft& draft, const StarterInputs& inputs, const train::Settings& settings,
                   const Plan& plan);

}  // namespace swav::tools
