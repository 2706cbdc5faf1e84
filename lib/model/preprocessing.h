#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "image/reading.h"
#include "image/view.h"

namespace swav::model {

// All that lies between a file and a model's input. It is stored with the weights, and validation,
// the commands and every export apply it.
struct Preprocessing {
  image::Reading reading;
  image::View view;
  std::array<double, 3> mean = {0.485, 0.456, 0.406};
  std::array<double, 3> stddev = {0.229, 0.224, 0.225};

  // What each channel of the input has subtracted, and is then divided by: in shares of white for
  // RGB, and in the files' own units for bands.
  std::vector<double> input_mean() const {
    return reading.is_rgb() ? std::vector(mean.begin(), mean.end()) : reading.mean;
  }
  std::vector<double> input_std() const {
    return reading.is_rgb() ? std::vector(stddev.begin(), stddev.end()) : reading.stddev;
  }
};

// The keys of `data` that weights and runs without a `view` were made with, as YAML.
inline const std::map<std::string, std::string> unrecorded_preprocessing = {
    {"view", "center"},
    {"scale_each_image", "true"},
    {"alpha", "drop"},
    {"extra_bands", "drop"},
    {"apply_scale", "false"}};

}  // namespace swav::model
