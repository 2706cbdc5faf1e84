#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "config/node.h"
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
Builder read_regression(config::Section section, std::string_view head);
void recognise_regressor(const model::Weights& weights, model::Model& model);
Builder read_multilabel(config::Section section, std::string_view head);
void recognise_tagger(const model::Weights& weights, model::Model& model);
Builder read_segmentation(config::Section section, std::string_view head);
void recognise_segmenter(const model::Weights& weights, model::Model& model);
Builder read_ssd(config::Section section, std::string_view head);
void recognise_ssd(const model::Weights& weights, model::Model& model);

// One value of method.head for each task.
std::vector<std::string> task_heads();

// With the keys of `model` that its head implies, where it sets none.
config::Node with_implied_keys(config::Node config);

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
