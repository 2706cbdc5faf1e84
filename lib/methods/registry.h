#pragma once

#include "base/registry.h"
#include "config/section.h"
#include "methods/method.h"

namespace swav::methods {

// Each method's file registers one.
struct Entry {
  std::string name;                                     // the value of method.name
  Builder (*read)(config::Section section, int crops);  // given the number of an image's crops
};

inline std::vector<std::string> names() { return Registry<Entry>::names(); }

// The config section `method`.
struct Options {
  std::string name = "swav";
  Builder builder;

  void read(config::Section section, int crops);
};

// Options that several methods have.
void read_temperature(config::Section section, double& temperature);
void read_assign_crops(config::Section section, std::vector<int64_t>& assigned, int crops);

// For methods that compare crops.
void require_two_crops(config::Section section, int crops);

}  // namespace swav::methods
