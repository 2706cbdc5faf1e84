#pragma once

#include "config/reader.h"
#include "model/options.h"
#include "model/preprocessing.h"

namespace swav::model {

// A model, and the pictures that it expects. A config yields one, and so do weights.
struct Spec : Preprocessing {
  Options options;
  // The same under a config's keys: model.*, data.*, augment.mean and augment.std.
  config::Resolved config;
  bool is_size_chosen = false;  // by the user, with --image-size

  // What a reader of the weights needs to know.
  formats::Metadata metadata() const;

  // Of that, the view and how files are decoded, which no tensor tells.
  formats::Metadata input_metadata() const;
};

// What the user says that a weight file does not: view, image_size, resize, mean, std, or a key of
// a family or of the reading.
using Overrides = KeyValues;

// From the tensors' names and shapes, then the file's metadata, then `overrides`. It warns of what
// it has to guess, and throws InputError for a network that is of no known architecture.
Spec spec_of(const weights::Weights& weights, const Overrides& overrides = {});

// The same from such a spec's config, as YAML.
Spec parse_spec(const std::string& yaml, const Overrides& overrides = {});

// The config keys whose values weights may record, under the last part of their names.
std::vector<std::string> stored_config_keys();

// The projection head's keys; none if the weights have no such head.
KeyValues projection_keys(const weights::Weights& weights);

}  // namespace swav::model
