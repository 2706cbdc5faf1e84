#include "methods/registry.h"

#include <set>

#include <fmt/format.h>

namespace swav::methods {

void Options::read(config::Section section, int crops) {
  section.choose("name", name, "The objective; each has keys of its own", names());
  builder = Registry<Entry>::find(name)->read(section, crops);
}

void read_temperature(config::Section section, double& temperature) {
  section.read("temperature", temperature, "Divides the scores before the softmax",
               config::above(0));
}

void read_assign_crops(config::Section section, std::vector<int64_t>& assigned, int crops) {
  section.read("assign_crops", assigned, "The crops whose clusters are the targets, counted from 0",
               config::at_least(0));
  const std::set distinct(assigned.begin(), assigned.end());
  if (assigned.empty() || distinct.size() != assigned.size() || *distinct.rbegin() >= crops) {
    section.reject("assign_crops", fmt::format("must list different crops from 0 to {}, since "
                                               "augment.crops makes {}",
                                               crops - 1, crops));
  }
}

void require_two_crops(config::Section section, int crops) {
  if (crops >= 2) return;
  section.reject("name",
                 "compares crops of an image, but augment.crops makes one; give it a count of 2");
}

}  // namespace swav::methods
