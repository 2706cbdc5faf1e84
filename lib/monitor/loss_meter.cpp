#include "monitor/loss_meter.h"

#include <ATen/ops/zeros.h>

namespace swav::monitor {
namespace {

// Indices into sums_, which checkpoints store.
enum MeterSum : int64_t { loss_total, losses, skipped, in_a_row, failed_step, meter_sums };

}  // namespace

LossMeter::LossMeter(State& state, at::Device device, int64_t limit)
    : sums_(state.add({"progress.tally",
                       at::zeros({meter_sums}, at::TensorOptions(device).dtype(at::kDouble))})),
      limit_(limit) {}

void LossMeter::add(int64_t steps_completed, const StepResult& result) {
  const at::Tensor rejected = result.accepted.logical_not();
  sums_[loss_total].add_(result.loss.nan_to_num(0, 0, 0));
  sums_[losses].add_(result.loss.isfinite());
  sums_[skipped].add_(rejected);
  sums_[in_a_row].add_(result.lowers_scale.logical_not()).mul_(rejected);
  const at::Tensor fails = sums_[in_a_row].ge(limit_).logical_and(sums_[failed_step].eq(0));
  sums_[failed_step].masked_fill_(fails, steps_completed);
}

LossMeter::Reading LossMeter::read() const {
  const at::Tensor copy = sums_.cpu();
  const auto* sums = copy.const_data_ptr<double>();
  Reading reading{.skipped = static_cast<int64_t>(sums[skipped])};
  if (sums[losses] > 0) reading.loss = sums[loss_total] / sums[losses];
  if (sums[failed_step] > 0) reading.failed_step = static_cast<int64_t>(sums[failed_step]);
  return reading;
}

void LossMeter::clear() { sums_.narrow(0, 0, in_a_row).zero_(); }

}  // namespace swav::monitor
