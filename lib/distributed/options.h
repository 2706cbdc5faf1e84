#pragma once

#include "config/section.h"

namespace swav::dist {

enum class GradientPrecision { float32, bfloat16 };

// The config section `distributed`.
struct Options {
  config::Duration timeout = config::minutes(10);
  GradientPrecision gradient_precision = GradientPrecision::float32;
  double bucket_megabytes = 25;
  bool connect_alone = false;

  void read(config::Section section);
};

}  // namespace swav::dist
