#pragma once

#include <array>

#include "config/reader.h"
#include "image/augment.h"
#include "image/reading.h"
#include "model/options.h"

namespace swav::model {

// A model, and the pictures that it expects. A config yields one, and so do weights.
struct Spec {
  Options options;
  std::array<double, 3> mean = {0.485, 0.456, 0.406};
  std::array<double, 3> deviation = {0.229, 0.224, 0.225};
  image::CenterCrop view;
  // The same under a config's keys: model.*, data.*, augment.mean and augment.std.
  config::Resolved config;
  image::Reading reading;

  // What each channel of the input has subtracted, and is then divided by: in shares of white for
  // RGB, and in the files' own units for bands.
  std::vector<double> input_mean() const;
  std::vector<double> input_deviation() const;

  // What a reader of the weights needs to know.
  formats::Metadata metadata() const;
};

// The view that a model trained on crops of `size` is scored on: the usual 224 of 256, but all of a
// small picture, which has no margin to spare.
image::CenterCrop evaluation_view(int size);

// What the user says that a weight file does not: image_size, resize, mean, std, or a key of a
// family or of the reading.
using Overrides = Facts;

// From the tensors' names and shapes, then the file's metadata, then `overrides`. It warns of what
// it has to guess, and throws InputError for a network that is of no known architecture.
Spec spec_of(const Weights& weights, const Overrides& overrides = {});

// The same from such a spec's config, as YAML.
Spec parse_spec(const std::string& yaml, const Overrides& overrides = {});

// The projection head's keys; none if the weights have no such head.
Facts projection_facts(const Weights& weights);

}  // namespace swav::model
