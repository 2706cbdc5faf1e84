#pragma once

#include <optional>
#include <string>

#include "tools/starter/sketch.h"

namespace swav::tools {

// The work that a run may do, in the values that its backbone computes in training.
struct Budget {
  std::optional<double> values;  // without them, what a CPU does in minutes; on a GPU, no limit
  double inference = 1.0 / 3;    // what a value counts for in a network that is only applied
};

// The largest that leave enough steps.
Sizes choose_sizes(const StarterInputs& inputs, const Budget& budget);

// A short commented config. Throws InputError for a mistake in the user's keys.
std::string starter_config(const StarterInputs& inputs, const Sizes& sizes, const Budget& budget);

inline train::Settings read_config(const std::string& yaml) {
  return train::read_settings(config::parse_yaml(yaml, "the new config"));
}

}  // namespace swav::tools
