#pragma once

#include <memory>
#include <optional>
#include <vector>

#include <ATen/core/Tensor.h>

#include "distributed/group.h"

namespace swav::ops {

// The tensors are float32, dense and of equal strides, and the caller must never move their memory:
// accumulate into `gradient` in place. A step only reads the gradient.
struct Parameter {
  at::Tensor weight;
  at::Tensor gradient;
  at::Tensor first_moment;   // SGD's momentum or Adam's mean; starts at zero.
  at::Tensor second_moment;  // Adam and AdamW only; starts at zero.
  double lr_multiplier = 1;
  double weight_decay = 0;
  bool larc = true;      // Whether the rule's LARC, if any, applies.
  bool sharded = false;  // Each rank holds a part, perhaps empty, and norms cover all the parts.
};

struct Larc {
  double trust = 0.001;
  bool clip = false;
};

// With weight w, weight decay λ and rate = lr · lr_multiplier, a step does this to each tensor:
//
//   1. g = gradient / loss scale, times min(1, max_gradient_norm / (norm of every g + 1e-6)).
//   2. d = g + λw. Under LARC, as in apex, d = r (g + λw) with r = trust ‖w‖ / (‖g‖ + λ‖w‖ + 1e-8),
//      or min(r / rate, 1) if it clips; and d = g where either norm is zero.
//   3. PyTorch's SGD or Adam, without decay of its own, takes d for the gradient.
//
// So LARC scales what enters Adam's moments, as apex's wrapper does, and not Adam's update, as LAMB
// would. AdamW has λ = 0 in step 2, and multiplies w by 1 - rate · λ before step 3.
struct UpdateRule {
  enum class Kind { sgd, adam, adamw };

  Kind kind = Kind::sgd;
  double momentum = 0.9;  // SGD
  bool nesterov = false;
  double beta1 = 0.9;  // Adam and AdamW
  double beta2 = 0.999;
  double epsilon = 1e-8;
  std::optional<Larc> larc;
  std::optional<double> max_gradient_norm;
};

// What a schedule changes from step to step.
struct Rates {
  Rates(double learning_rate, double factor = 1) : lr(learning_rate), decay_factor(factor) {}

  double lr;
  double decay_factor;  // multiplies every parameter's weight decay
};

// Updates a whole model in three passes, and never waits for the device.
class Optimiser {
 public:
  // `step_counts` is int64 [parameters] on their device and starts at zero. It counts each tensor's
  // accepted steps for Adam and AdamW; SGD needs none.
  Optimiser(std::vector<Parameter> parameters, const UpdateRule& rule, at::Tensor step_counts = {});
  ~Optimiser();

  // Returns a bool scalar on the device: whether the step was accepted. A rejected step changes
  // nothing. It is rejected if `veto` (the loss) or a norm is not finite, or if the learning rate
  // or the update is so large (about 1e15) that the weights could overflow.
  //
  // `frozen` has a flag for each parameter, or is empty; a frozen one is neither read nor written.
  // `loss_scale` and `veto` are float32 scalars on the device. If a parameter is sharded, one
  // collective sums the shards' norms and the vetoes. If none is there is no collective, and ranks
  // agree only because their gradients and vetoes are equal.
  at::Tensor step(Rates rates, const std::vector<bool>& frozen, const at::Tensor& loss_scale,
                  const at::Tensor& veto, const dist::Group& group = dist::alone());

 private:
  struct Tables;

  std::vector<Parameter> parameters_;
  UpdateRule rule_;
  at::Tensor step_counts_;
  std::unique_ptr<Tables> tables_;
};

// A parameter that is not frozen.
struct Active {
  Parameter parameter;
  at::Tensor step_count;  // A scalar view; undefined under SGD.
};

// Optimiser::step in stock operations. Sharded parameters come first, and `sharded` counts them.
at::Tensor reference_step(std::vector<Active> active, int64_t sharded, const UpdateRule& rule,
                          Rates rates, const at::Tensor& loss_scale, const at::Tensor& veto,
                          const dist::Group& group);

}  // namespace swav::ops
