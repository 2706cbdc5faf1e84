#pragma once

#include <cstdint>
#include <span>

#include "device/feed.h"
#include "eval/features.h"
#include "monitor/tally.h"
#include "optim/loss_scale.h"
#include "optim/optimiser.h"
#include "train/network.h"
#include "train/statistics.h"

namespace swav::train {

// A network with all that trains it. It knows nothing of files, logs or signals.
class Learner {
 public:
  Learner(const Job& job, const dist::World& world, const device::Hardware& hardware);

  Network& network() { return network_; }
  State& state() { return network_.state; }

  // Sets the first weights of a run that does not resume.
  void start();

  // This rank's batches for the steps [first_step, end_step), with the first one's crops.
  device::Feed feed(int64_t first_step, int64_t end_step) const;

  // The method's long work before a step. If a signal abandons it, a resume does it again.
  void prepare(int64_t step);

  // One update, or none if it meets a non-finite value. It never waits for the device.
  monitor::Outcome step(int64_t number, const device::Views& views);

  // The backbone for evaluation, with the same statistics on every rank.
  eval::Extractor extractor() const;

 private:
  device::Feed feed(loader::Plan plan, int64_t step) const;
  model::Pass pass(model::Mode mode) const;
  at::Tensor encode(std::span<const at::Tensor> runs, int64_t first, model::Pass& pass) const;
  at::Tensor encode_in_pieces(std::span<const at::Tensor> runs, model::Mode mode) const;
  at::Tensor find_gradients(const device::Views& views, const methods::Step& step);
  void run(const methods::FirstPass& first_pass, int64_t step);

  const Job& job_;
  const dist::World& world_;
  const device::Hardware& hardware_;
  Network network_;
  Statistics statistics_;
  optim::Optimiser optimiser_;
  optim::LossScale loss_scale_;
  loader::LoaderSettings loader_settings_;
};

}  // namespace swav::train
