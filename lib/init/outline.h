#pragma once

#include "init/inputs.h"
#include "train/settings.h"

// What is trained, on which crops, and what an image then costs.
namespace swav::init {

constexpr int largest_small_crop = 64;

// The choices that change what an image costs.
struct Sizes {
  int crop = 0;         // for a dense task, the side at which the model sees a whole image
  double teachers = 1;  // as a share of each one's own size

  bool operator==(const Sizes&) const = default;
};

// The sections `data`, `augment` and `model`, the method's name and teachers, and what is scored.
config::Builder outline(const Inputs& inputs, const Sizes& sizes);

// The values that a network computes for one image.
struct Costs {
  double student;   // in training, for all crops
  double scoring;   // the student's, for one view
  double teachers;  // for one orientation
  double initial;   // the initial model's, at its own size

  static Costs of(const Inputs& inputs, const train::Settings& settings);
};

// Each teacher as the config sizes it.
std::vector<model::Spec> teacher_specs(const Inputs& inputs, const train::Settings& settings);

// The recipe whose settings suit a small network from scratch on a CPU.
const config::Resolved& quick_recipe(const Inputs& inputs);

}  // namespace swav::init
