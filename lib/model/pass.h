#pragma once

#include <cstdint>
#include <unordered_map>

#include <ATen/core/Tensor.h>

#include "distributed/world.h"
#include "model/options.h"
#include "ops/batch_norm.h"
#include "ops/convolution.h"

namespace swav::model {

enum class Mode {
  train,     // batch norm uses the batch's statistics, and updates its running ones
  rehearse,  // it uses the batch's, and changes nothing
  evaluate,  // it uses the running ones
};

// How images go through the model, for as long as the weights and the gradient mode stay the same.
class Pass {
 public:
  Pass(Mode pass_mode, at::ScalarType activations) : mode(pass_mode), type(activations) {}

  // A convolution's weight, converted once however many crop sizes and pieces use it.
  ops::Filter& filter(const at::Tensor& weight);

  const Mode mode;
  const at::ScalarType type;
  ops::Sharing sharing;

 private:
  std::unordered_map<const c10::TensorImpl*, ops::Filter> filters_;
};

// The images that share batch norm's statistics when each of `ranks` puts `images` through at once.
int64_t batch_norm_images(const Options& options, int64_t images, int ranks);

// Which ranks and slices that makes a group.
ops::Sharing share_statistics(const Options& options, int64_t images, const dist::World& world);

}  // namespace swav::model
