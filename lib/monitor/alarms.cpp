#include "monitor/alarms.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <ATen/ops/zeros.h>
#include <fmt/format.h>

namespace swav::monitor {
namespace {

// Indices into memory_, which checkpoints store. The metrics are means over their steps.
enum Place : int64_t {
  has_collapsed,
  window_steps,
  window_loss,
  window_spread,
  window_agreement,
  steps_at_ln_k,
  loss_before_queue,
  steps_with_queue,
  loss_with_queue,
  places
};

constexpr double min_window = 150;  // steps
constexpr double min_spread = 0.01;
constexpr double near_ln_k = 0.99;
constexpr double settling_steps = 50;  // in which a loss may jump and come back
constexpr double lasting_rise = 1.05;

constexpr double min_seconds = 60;
constexpr double max_data_wait = 0.3;

// The agreement that chance could give over so many steps. No fixed bound would do: that of an
// untrained ResNet-50 is only about 0.02, and a small batch's noise is as large.
double chance_agreement(double steps, const Health::Reading& reading) {
  return std::min(6 / std::sqrt(steps * reading.batch_size * reading.rankme), 0.1);
}

void blend(double& mean, double value, double weight) { mean += weight * (value - mean); }

}  // namespace

// A large run's loss stays at ln K for many hundreds of steps, which a short run cannot wait for.
Alarms::Alarms(State& state, int64_t total_steps, const methods::AveragedMetrics& own)
    : memory_(state.add({"health.alarms", at::zeros({places}, at::kDouble)})),
      max_flat_steps_(std::clamp(total_steps / 2.0, 2 * min_window, 3000.0)) {
  if (own.names.empty()) return;
  const at::Tensor means = at::zeros({std::ssize(own.names)}, at::kDouble);
  own_ = {state.add({"health.own_alarms", means}).data_ptr<double>(), own.names.size()};
}

std::vector<Warning> Alarms::check(int64_t steps_completed, const Health::Reading& reading,
                                   const methods::Diagnostics& diagnostics) {
  std::vector<Warning> warnings;
  if (const std::optional<std::string> sign = find_collapse(reading, diagnostics.averaged)) {
    warnings.push_back(
        {"collapse",
         fmt::format(
             "{}, so the network is learning nothing. Check with `swav-train preview` that "
             "the images differ and the crops keep what matters (augment.crops, "
             "augment.jitter_strength). Then try another optim.lr or schedule.warmup, or {}",
             *sign, diagnostics.collapse_remedies)});
  }
  if (!diagnostics.queue_step) return warnings;
  if (const auto sign = find_queue_rise(steps_completed, reading, *diagnostics.queue_step)) {
    warnings.push_back(
        {"queue_rise",
         fmt::format("{}; its embeddings are probably too old. Take a checkpoint from before then "
                     "to a new output with --branch-from, and a later method.queue_start or a "
                     "shorter method.queue_length (checkpoint.milestones keeps old checkpoints)",
                     *sign)});
  }
  return warnings;
}

std::optional<std::string> Alarms::find_collapse(const Health::Reading& reading,
                                                 const methods::AveragedMetrics& own) {
  auto* memory = memory_.data_ptr<double>();
  if (memory[has_collapsed] != 0) return std::nullopt;
  const double weight = reading.steps / (memory[window_steps] += reading.steps);
  blend(memory[window_loss], reading.loss, weight);
  blend(memory[window_spread], reading.spread, weight);
  blend(memory[window_agreement], reading.agreement.value_or(1), weight);
  for (size_t i = 0; i < own_.size(); ++i) blend(own_[i], reading.own.at(i), weight);
  if (memory[window_steps] < min_window) return std::nullopt;

  const double steps = std::exchange(memory[window_steps], 0);
  const bool is_at_ln_k = memory[window_loss] > near_ln_k * reading.ln_k;
  std::string flatness = is_at_ln_k ? "the loss has been no better than a guess" : "";
  if (own.collapse) flatness = own.collapse(own_, reading.ln_k);
  memory[steps_at_ln_k] = flatness.empty() ? 0 : memory[steps_at_ln_k] + steps;
  std::string sign;
  if (memory[window_spread] < min_spread) {
    sign = fmt::format("for {} steps all images have had the same embedding", steps);
  } else if (memory[window_agreement] < chance_agreement(steps, reading)) {
    sign = fmt::format("for {} steps two crops of one image have been no more alike than any two",
                       steps);
  } else if (memory[steps_at_ln_k] >= max_flat_steps_) {
    sign = fmt::format("for {} steps {}", memory[steps_at_ln_k], flatness);
  } else {
    return std::nullopt;
  }
  memory[has_collapsed] = 1;
  return fmt::format("{} (loss {:.3f}, ln K {:.3f})", sign, memory[window_loss], reading.ln_k);
}

std::optional<std::string> Alarms::find_queue_rise(int64_t steps_completed,
                                                   const Health::Reading& reading,
                                                   int64_t queue_step) {
  auto* memory = memory_.data_ptr<double>();
  double& before = memory[loss_before_queue];
  if (steps_completed <= queue_step) {
    blend(before, reading.loss, before == 0 ? 1 : -std::expm1(-reading.steps / settling_steps));
    memory[steps_with_queue] = 0;  // A branch may have put the queue off.
    return std::nullopt;
  }
  const bool has_settled = steps_completed - reading.steps >= queue_step + settling_steps;
  if (before == 0 || !has_settled || memory[steps_with_queue] >= min_window) return std::nullopt;
  double& after = memory[loss_with_queue];
  blend(after, reading.loss, reading.steps / (memory[steps_with_queue] += reading.steps));
  if (memory[steps_with_queue] < min_window || after < lasting_rise * before) return std::nullopt;
  return fmt::format("the loss rose from {:.3f} to {:.3f} when the queue joined in at step {}",
                     before, after, queue_step);
}

void LoaderAlarm::add_step(double seconds, double waited) {
  if (steps_++ == 0) return;  // Nothing can be ready for the first.
  seconds_ += seconds;
  waited_ += waited;
}

std::optional<Warning> LoaderAlarm::check() {
  if (seconds_ < min_seconds) return std::nullopt;
  const double share = std::exchange(waited_, 0) / std::exchange(seconds_, 0);
  if (share < max_data_wait) return std::nullopt;
  return Warning{"starving_loader",
                 fmt::format("the steps spend {:.0f}% of their time waiting for images. Raise "
                             "data.workers and the job's CPUs, or data.cache_gb; on a slow file "
                             "system, point data.path at shards from `swav-train pack`",
                             100 * share)};
}

}  // namespace swav::monitor
