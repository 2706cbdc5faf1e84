#pragma once

#include "config/builder.h"
#include "init/inputs.h"

namespace swav::init {

// What the user typed, then what the initial weights were trained on, then what the images need.
image::Reading choose_reading(const Inputs& s, const config::Builder& config,
                              const dataset::ImageSet& set);

}  // namespace swav::init
