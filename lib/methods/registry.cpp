#include "methods/registry.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "config/layers.h"

namespace swav::methods {
namespace {

struct Task {
  std::string_view head;
  Builder (*read)(config::Section, std::string_view);
};

constexpr Task tasks[] = {
    {"linear", read_classification},
    {"arcface", read_classification},
    {"cosface", read_classification},
    {"regression", read_regression},
    {"multilabel", read_multilabel},
    {"segmentation", read_segmentation},
    {"ssd", read_ssd},
};

constexpr model::HeadRecogniser recognisers[] = {recognise_regressor,  recognise_tagger,
                                                 recognise_segmenter,  recognise_ssd,
                                                 recognise_classifier, model::recognise_projection};

Builder read_supervised(config::Section section, int /*crops*/) {
  double label_share = 1;
  section.read("label_share", label_share,
               "Train on this share of the images, equally many of each class, chosen by the seed",
               {.low = 0, .high = 1, .excludes_low = true});
  std::vector<std::string> heads;
  for (const Task& task : tasks) heads.emplace_back(task.head);
  std::string head = heads.front();
  section.choose("head", head,
                 "The task; the first three tell classes apart, linearly or with a margin", heads);
  Builder found = std::ranges::find(tasks, head, &Task::head)->read(section, head);
  found.label_share = label_share;
  return found;
}

struct Entry {
  std::string_view name;
  Builder (*read)(config::Section, int);
};

constexpr Entry registry[] = {
    {"swav", read_swav},       {"deepcluster_v2", read_deepcluster_v2}, {"simclr", read_simclr},
    {"distill", read_distill}, {"supervised", read_supervised},
};

}  // namespace

std::span<const model::HeadRecogniser> head_recognisers() { return recognisers; }

std::vector<std::string> task_heads() {
  std::vector<std::string> heads;
  for (const Task& task : tasks) {
    if (std::ranges::find(tasks, task.read, &Task::read) == &task) heads.emplace_back(task.head);
  }
  return heads;
}

config::Node with_implied_keys(config::Node config) {
  const auto word = [&](std::string_view key) {
    const config::Node* value = config.value_at(key);
    return value ? lowercase(value->text) : "";
  };
  if (word("method.name") != "supervised" || word("model.arch").starts_with("vit")) return config;
  model::Facts implied;
  if (word("method.head") == "ssd")
    implied = {{"model.stages", "3"}, {"model.output_stride", "8"}, {"model.dilate", "false"}};
  if (word("method.head") == "segmentation" && word("method.decoder") == "deeplab")
    implied = {{"model.output_stride", "8"}};
  for (const auto& [key, yaml] : implied) {
    if (!config.value_at(key))
      config::set_value(config, key, yaml, config.value_at("method.head")->place);
  }
  return config;
}

std::vector<std::string> names() {
  std::vector<std::string> all;
  for (const Entry& entry : registry) all.emplace_back(entry.name);
  return all;
}

void Options::read(config::Section section, int crops) {
  section.choose("name", name, "The objective; each has keys of its own", names());
  builder = std::ranges::find(registry, name, &Entry::name)->read(section, crops);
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
