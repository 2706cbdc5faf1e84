#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"
#include "model/spec.h"

// A first config for a collection of images.
namespace swav::tools {

// What the config is chosen from.
struct StarterInputs {
  fs::path images;
  fs::path output;
  int64_t count = 0;        // of the images
  int short_side = 0;       // their median, in pixels
  double broken_share = 0;  // of those looked at
  int gpus = 0;
  int64_t memory = 0;  // bytes, of one GPU or else of the machine

  struct Start {
    fs::path file;
    model::Spec spec;
    int64_t prototypes = 0;  // that SwAV can take over
  };
  std::optional<Start> start;  // pretrained weights

  // Looks at a sample of the images, at this machine and at any weights.
  static StarterInputs find(const fs::path& images, const fs::path& output,
                            const std::optional<fs::path>& weights,
                            const model::Overrides& overrides);
};

// A short commented config that lasts as long as `steps` with full-size crops would, or else as
// long as the hardware finishes in fair time.
std::string starter_config(const StarterInputs& inputs, std::optional<int64_t> steps = {});

}  // namespace swav::tools
