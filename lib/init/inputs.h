#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tasks/task.h"

// A first config for a collection of images.
namespace swav::init {

// What the user tells `init`.
struct Request {
  fs::path images;
  fs::path output;
  std::string task;  // empty for pretraining
  bool may_download = false;
  bool is_any_way_up = false;
  bool colour_matters = false;
  std::optional<fs::path> initial;
  std::optional<fs::path> teacher;
  std::optional<fs::path> targets;
  std::optional<fs::path> labelled;
  model::Overrides overrides;     // for the initial weights
  std::vector<std::string> keys;  // each `key=value`
};

// Weights to start from or to learn from.
struct Pretrained {
  std::string source;  // an absolute path, or a name on the hub with its commit
  model::Spec spec;
  int64_t prototypes = 0;      // that SwAV can take over
  model::KeyValues dino_head;  // the keys under which DINO can take its head over, if it has one

  bool is_transformer() const {
    return model::Model(spec, at::kMeta).backbone->transformer_blocks() > 0;
  }

  // Whether it has prototypes, and so many images are enough for them.
  bool has_prototypes_for(int64_t images) const {
    constexpr int64_t images_for_a_prototype = 10;
    return prototypes > 0 && prototypes * images_for_a_prototype <= images;
  }
};

// What the config is chosen from.
struct Inputs {
  Request request;
  int64_t count = 0;        // of the images
  int short_side = 0;       // their median, in pixels
  double broken_share = 0;  // of those looked at
  double side = 0;          // of a square with their median area
  image::Reading reading;
  tasks::AnnotationSurvey annotations;
  int64_t labelled_count = 0;
  int gpus = 0;
  int64_t memory = 0;  // bytes, of one GPU or else of the machine

  std::string method = "swav";
  std::string head;  // of a task
  std::optional<Pretrained> initial;
  std::vector<Pretrained> teachers;  // one or two, for distill alone
  bool needs_low_lr = false;         // The initial weights have more to lose than to learn.
  bool is_familiar = false;  // The teacher, or DINO's initial model, tells these images well apart.

  // The student is the downloaded teacher, since the images have more detail than that sees whole.
  // A smaller network would have to learn small objects from scratch.
  bool keeps_detail = false;

  // Null for pretraining.
  const tasks::Task* task() const { return Registry<tasks::Task>::find(request.task); }
  bool is_dense() const { return task() && task()->is_dense; }
  tasks::InitInputs for_task() const;

  int devices() const { return std::max(gpus, 1); }
  int64_t share_of(int64_t batch) const { return std::max<int64_t>(batch / devices(), 1); }

  // DINO goes on from a transformer, on images that are new to it.
  bool adapts_with_dino() const { return method == "dino" && initial && !needs_low_lr; }

  bool teaches_itself() const {
    return initial && teachers.size() == 1 && teachers.front().source == initial->source;
  }

  // From scratch on a CPU, for pictures that are no everyday photos. SwAV would sort those by their
  // colours and go no further, whereas SimCLR must tell each from all the others.
  bool learns_textures() const {
    return gpus == 0 && !initial && !task() &&
           (request.is_any_way_up || request.colour_matters || !reading.is_rgb());
  }

  // From scratch on a CPU, for photos as small as CIFAR's.
  bool has_thumbnails() const {
    return gpus == 0 && !initial && !task() && !learns_textures() && short_side <= 32;
  }

  // Looks at a sample of the images and at this machine, and chooses the method and its weights.
  static Inputs find(Request request);
};

}  // namespace swav::init
