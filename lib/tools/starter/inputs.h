#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/spec.h"

// A first config for a collection of images.
namespace swav::tools {

// What the user tells `init`.
struct Wishes {
  fs::path images;
  fs::path output;
  std::string task;  // empty for pretraining
  bool may_download = false;
  bool is_any_way_up = false;
  bool colour_matters = false;
  std::optional<fs::path> start;
  std::optional<fs::path> teacher;
  std::optional<fs::path> labelled;
  model::Overrides overrides;     // for the start
  std::vector<std::string> keys;  // each `key=value`
};

// Weights to start from or to learn from.
struct Pretrained {
  std::string source;  // an absolute path, or a name on the hub with its commit
  model::Spec spec;
  int64_t prototypes = 0;  // that SwAV can take over

  // Whether it has prototypes, and so many images are enough for them.
  bool has_prototypes_for(int64_t images) const {
    constexpr int64_t images_for_a_prototype = 10;
    return prototypes > 0 && prototypes * images_for_a_prototype <= images;
  }
};

// What the config is chosen from.
struct StarterInputs {
  Wishes wishes;
  int64_t count = 0;        // of the images
  int short_side = 0;       // their median, in pixels
  double broken_share = 0;  // of those looked at
  double side = 0;          // of a square with their median area
  image::Reading reading;
  // For detection, sorted: each box's side as a share of its image's, and its long side over its
  // short one.
  std::vector<double> box_sides;
  std::vector<double> box_ratios;
  int64_t labelled_count = 0;
  int gpus = 0;
  int64_t memory = 0;  // bytes, of one GPU or else of the machine

  std::string method = "swav";
  std::optional<Pretrained> start;
  std::vector<Pretrained> teachers;  // one or two, for distill alone
  bool is_gentle = false;            // The start has more to lose than to learn.
  bool is_familiar = false;          // The teacher tells these images well apart.

  int devices() const { return std::max(gpus, 1); }
  int64_t share_of(int64_t batch) const { return std::max<int64_t>(batch / devices(), 1); }

  bool teaches_itself() const {
    return start && teachers.size() == 1 && teachers.front().source == start->source;
  }

  // From scratch on a CPU, for pictures that are no everyday photos. SwAV would sort those by their
  // colours and go no further, whereas SimCLR must tell each from all the others.
  bool learns_textures() const {
    return gpus == 0 && !start && wishes.task.empty() &&
           (wishes.is_any_way_up || wishes.colour_matters || !reading.is_rgb());
  }

  // From scratch on a CPU, for photos as small as CIFAR's.
  bool has_thumbnails() const {
    return gpus == 0 && !start && wishes.task.empty() && !learns_textures() && short_side <= 32;
  }

  // Looks at a sample of the images and at this machine, and chooses the method and its weights.
  static StarterInputs find(Wishes wishes);
};

}  // namespace swav::tools
