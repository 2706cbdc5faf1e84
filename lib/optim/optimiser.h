#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "config/reader.h"
#include "distributed/gradient_averager.h"
#include "distributed/world.h"
#include "ops/optimiser.h"
#include "optim/muon.h"
#include "optim/options.h"
#include "state/state.h"

namespace swav::optim {

// Refuses a prefix in optim.lr_multipliers that no trainable parameter has, and a layer decay
// that applies to none.
void check_prefixes(const Options& options, const State& state, const config::Resolved& config);

// Owns the gradients of the state's trainable parameters and updates them. Its moments join the
// state.
class Optimiser {
 public:
  Optimiser(const Options& options, State& state, const dist::World& world,
            const dist::Options& distributed);

  dist::GradientAverager& gradients() { return gradients_; }

  // A frozen parameter has no gradient at all, so neither weight decay nor momentum moves it. The
  // rest is as for ops::Optimiser::step.
  at::Tensor step(ops::Rates rates, const std::function<bool(std::string_view)>& is_frozen,
                  const at::Tensor& loss_scale, const at::Tensor& veto);

 private:
  std::vector<State::Entry> learned_;
  const dist::Group& ranks_;
  dist::GradientAverager gradients_;
  ops::Optimiser update_;
  std::optional<Muon> muon_;
};

}  // namespace swav::optim
