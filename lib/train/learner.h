#pragma once

#include <cstdint>
#include <span>

#include "monitor/loss_meter.h"
#include "optim/loss_scale.h"
#include "optim/optimiser.h"
#include "train/job.h"
#include "train/statistics.h"

namespace swav::train {

// A job's model, and the method that trains it.
struct Objective {
  // On the meta device it takes no memory.
  Objective(const Job& job, const dist::World& world, at::Device device);
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;

  // Loads model.init, if it is set.
  void load_init(const dist::World& world) const;

  // Whether micro-batches go through the head too. Otherwise the loss sees the whole batch, and
  // each micro-batch goes through the backbone twice.
  bool accumulates() const;

  model::Model model;
  methods::Setup setup;
  std::unique_ptr<methods::Method> method;
};

// An objective with its optimiser and training step. It knows nothing of files, logs or signals.
class Learner {
 public:
  Learner(const Job& job, const dist::World& world, const device::Hardware& hardware);

  Objective& objective() { return objective_; }
  const model::Model& model() const { return objective_.model; }
  State& state() { return objective_.model.state; }

  // Sets the initial weights of a run that does not resume.
  void start();

  // This rank's batches for the steps [first_step, end_step), with the first one's crops.
  device::Feed feed(int64_t first_step, int64_t end_step) const;

  // The method's long work before a step. If a signal interrupts it, a resume repeats it.
  void prepare(
      int64_t step, const std::function<void()>& may_save = [] {}, bool is_for_timing = false);

  // In place of start() and prepare(), for steps that are only timed. Returns a step to time.
  int64_t start_for_timing();

  // One update, or none if it meets a non-finite value. It never waits for the device.
  monitor::StepResult step(int64_t number, const device::Batch& batch);

  // The backbone for evaluation, with the same statistics on every rank.
  eval::Extractor extractor() const;

 private:
  struct Views {
    std::span<const at::Tensor> pixels;
    std::vector<nn::Masking> masks;  // one for each, or none
  };

  device::Feed feed(loader::Plan plan, int64_t step) const;
  nn::Pass pass(nn::Mode mode) const;
  model::Features encode(const model::Model& network, const Views& views, int64_t first,
                         nn::Pass& pass) const;
  model::Features encode_in_micro_batches(const model::Model& network, const Views& views,
                                          nn::Mode mode) const;
  model::Features encode_for_head(const Views& views, const methods::Step& step) const;
  bool trains_backbone(int64_t step) const;
  at::Tensor accumulate_gradients(const methods::Step& step);
  at::Tensor compute_gradients(const methods::Step& step);
  void run(const methods::FirstPass& first_pass, int64_t step);

  const Job& job_;
  const dist::World& world_;
  const device::Hardware& hardware_;
  Objective objective_;
  RunningStatistics statistics_;
  optim::Optimiser optimiser_;
  optim::LossScale loss_scale_;
  loader::LoaderSettings loader_settings_;
};

}  // namespace swav::train
