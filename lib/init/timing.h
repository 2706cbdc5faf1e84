#pragma once

#include "init/rules.h"

namespace swav::init {

struct TimedPlan {
  Sizes sizes;
  Budget budget;
};

// For a run that lasts a little less than `seconds`, by timing a few steps of it and of its
// teachers on one device.
TimedPlan time_plan(const Inputs& inputs, double seconds);

// The budget of all the devices, if one alone trains on `rate` images a second at that cost each.
double values_within(const Inputs& inputs, double seconds, double rate, double cost);

}  // namespace swav::init
