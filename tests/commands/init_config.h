#pragma once

#include "init/rules.h"

namespace swav::test {

inline std::string config_for(const init::Inputs& inputs, const init::Budget& budget = {}) {
  return init::write_config(inputs, init::choose_sizes(inputs, budget), budget);
}

}  // namespace swav::test
