#pragma once

#include <optional>
#include <string>

#include "init/outline.h"
#include "train/learner.h"

namespace swav::init {

// The work that a run may do on all its devices, in the values that its backbone computes in
// training.
struct Budget {
  std::optional<double> values;  // without them, what a CPU does in minutes; on a GPU, no limit
  double inference = 1.0 / 3;    // what a value counts for in a network that is only applied
  std::optional<int64_t> micro_batch;  // if a device cannot hold its share of the batch
};

// The largest that leave enough steps.
Sizes choose_sizes(const Inputs& inputs, const Budget& budget);

// A short commented config. Throws InputError for a mistake in the user's keys.
std::string write_config(const Inputs& inputs, const Sizes& sizes, const Budget& budget);

// The micro-batch for a device that has so many `images` in a step, if they do not fit it at once.
std::optional<int64_t> choose_micro_batch(const Inputs& inputs, const train::Job& job,
                                          const train::Objective& objective, int64_t images);

inline train::Settings read_config(const std::string& yaml) {
  return train::read_settings(config::parse_yaml(yaml, "the new config"));
}

}  // namespace swav::init
