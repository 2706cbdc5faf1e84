#pragma once

#include <cstdint>
#include <memory>

#include "model/encoder.h"
#include "train/job.h"

namespace swav::train {

// The model, and the state that holds its tensors.
struct Network {
  // On the meta device it takes no memory.
  Network(const Job& job, const dist::World& world, at::Device device);

  // Loads model.init, if it is set.
  void load_init(const Settings& settings, const dist::World& world) const;

  // Whether the weights with this metadata name classes, and not the method's.
  bool has_other_classes(const formats::Metadata& metadata) const;

  int64_t parameter_count() const;

  State state;
  model::Encoder encoder;
  std::unique_ptr<methods::Method> method;
};

}  // namespace swav::train
