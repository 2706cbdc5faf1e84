#pragma once

#include <string>

#include "tools/starter/inputs.h"

namespace swav::tools {

// A starter config whose run lasts a little less than `seconds`, by timing a few steps of it and
// of its teachers on one device.
std::string timed_config(const StarterInputs& inputs, double seconds);

}  // namespace swav::tools
