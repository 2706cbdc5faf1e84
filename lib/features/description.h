#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/weights.h"
#include "config/resolved.h"
#include "loader/layout.h"
#include "model/options.h"
#include "tasks/options.h"

namespace swav::features {

// What the user says that a weight file does not, as YAML values by key: image_size, resize, mean,
// std, stem and norm_groups.
using Overrides = std::map<std::string, std::string>;

// A head that was trained with labels.
struct Classifier {
  tasks::HeadOptions head;
  std::vector<std::string> classes;  // their numbers, unless the file has names
  bool has_names = false;
};

// The network that a weight file holds, and the pictures that it expects.
struct Description {
  model::Options model;
  bool has_head = false;
  std::string prototypes;  // the name of their tensor, if the file has them and a head to match
  std::optional<Classifier> classifier;
  std::array<double, 3> mean = {0.485, 0.456, 0.406};
  std::array<double, 3> deviation = {0.229, 0.224, 0.225};
  image::CenterCrop view;
  config::Resolved resolved;  // the same under a config's keys
};

// From the tensors' names and shapes, then the file's metadata, then `overrides`. It warns of what
// it has to guess, and throws InputError for a network that is no known ResNet.
Description describe(const checkpoint::Weights& weights, const Overrides& overrides = {});

}  // namespace swav::features
