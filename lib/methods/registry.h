#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/section.h"
#include "methods/method.h"

namespace swav::methods {

// Each method's file defines one of these, which reads its options given the crops of an image.
Builder read_swav(config::Section section, int crops);
Builder read_deepcluster_v2(config::Section section, int crops);
Builder read_simclr(config::Section section, int crops);
Builder read_distill(config::Section section, int crops);

// Each labelled task, in tasks/, reads its options given method.head, and knows its heads' weights.
Builder read_classification(config::Section section, std::string_view head);
void recognise_classifier(const model::Weights& weights, model::Model& model);

// For every kind of head, in the order in which they are tried.
std::span<const model::HeadRecogniser> head_recognisers();

std::vector<std::string> names();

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
