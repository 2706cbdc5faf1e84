#include "train/logger.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "outputs/pictures.h"

namespace swav::train {
namespace {

constexpr size_t images_on_sheet = 8;

double rounded(double value, double parts) { return std::round(value * parts) / parts; }

// Returns the fields of its line in metrics.jsonl.
monitor::Fields log_warning(const monitor::Warning& warning) {
  log::warn("{}: {}", warning.name, warning.message);
  return {{"warning", warning.name}, {"message", warning.message}};
}

}  // namespace

Logger::Logger(const Job& job, const dist::World& world, const RunFolder& folder,
               Objective& objective, at::Device device)
    : job_(job),
      world_(world),
      folder_(folder),
      method_(*objective.method),
      meter_(objective.model.state, device, job.settings.max_skipped_steps),
      health_(method_, job.settings.model.feature_dim, world.all(), objective.model.state, device),
      alarms_(objective.model.state, job.total_steps, method_.diagnostics().averaged),
      progress_(folder.first_step(), job.total_steps, job.steps_per_epoch, job.settings.batch_size),
      lines_(objective.model.state.add({"progress.metrics_lines", at::zeros({}, at::kLong)})) {}

void Logger::open() {
  if (!world_.is_lead()) return;
  const bool is_resumed = folder_.origin() == RunFolder::Origin::resumed;
  file_ = std::make_shared<monitor::MetricsFile>(job_.settings.output / "metrics.jsonl",
                                                 is_resumed ? lines_.item<int64_t>() : 0);
  if (const int64_t lost = lines_.item<int64_t>() - file_->lines(); is_resumed && lost > 0) {
    log::warn(
        "metrics.jsonl lacks {} of the {} that the run had written by step {}; the weights are "
        "unharmed",
        lost, count_of(lines_.item<int64_t>(), "line"), folder_.first_step());
  }
  lines_.fill_(file_->lines());

  const Settings& settings = job_.settings;
  const int64_t step = folder_.first_step();
  events_.emplace(settings.output / "tensorboard", is_resumed ? step + 1 : 0);
  if (is_resumed) return;
  loader::Rows rows = job_.sampler.rows(step);
  rows.images.resize(std::min(rows.images.size(), images_on_sheet));
  events_->write(step, "crops",
                 commands::crop_sheet(job_.images, settings.augment, settings.seed, rows));
}

void Logger::add_step(int64_t steps_completed, const monitor::StepResult& result, double seconds,
                      double waited) {
  meter_.add(steps_completed, result);
  health_.add(result);
  loader_alarm_.add_step(seconds, waited);
  progress_.add_step(seconds, waited);
  if (!world_.is_lead() || !progress_.wants_bar()) return;
  const Stopwatch reading;
  const std::optional<double> loss = meter_.read().loss;
  progress_.add_wait(reading.seconds());
  progress_.draw_bar(loss);
}

void Logger::write_line(int64_t steps_completed, int64_t broken_images) {
  const Stopwatch reading;
  const monitor::LossMeter::Reading meter = meter_.read();
  progress_.add_wait(reading.seconds());
  const std::optional<monitor::Health::Reading> health = health_.take();
  watch_loader(steps_completed);
  const double lr = job_.lr(steps_completed - 1);
  if (meter.loss) {
    const monitor::Progress::Speed speed = progress_.speed();
    monitor::Fields fields = {
        {"epoch", rounded(static_cast<double>(steps_completed) / job_.steps_per_epoch, 1e4)},
        {"loss", *meter.loss},
        {"lr", lr},
        {"images_per_second", rounded(speed.images_per_second, 1e3)},
        {"data_wait", rounded(speed.data_wait, 1e3)},
        {"skipped_steps", meter.skipped},
        {"broken_images", broken_images}};
    for (const auto& [name, value] : method_.diagnostics().metrics)
      fields.emplace_back(name, value);
    if (health) std::ranges::copy(health->fields(), std::back_inserter(fields));
    write(steps_completed, fields);
  } else {
    write(steps_completed, {{"warning", "non_finite"}, {"skipped_steps", meter.skipped}});
  }
  progress_.print_line(meter.loss, lr, health ? health->text() : "");
  if (health) {
    for (const monitor::Warning& warning :
         alarms_.check(steps_completed, *health, method_.diagnostics()))
      write(steps_completed, log_warning(warning));
  }
  if (meter.skipped > 0)
    log::info("skipped {} for non-finite values", count_of(meter.skipped, "step"));
  check_finite();
  meter_.clear();
}

void Logger::write(int64_t steps_completed, const monitor::Fields& fields) {
  if (!file_) return;
  folder_.check_lock();
  file_->write(steps_completed, fields);
  lines_.fill_(file_->lines());
  events_->write(steps_completed, fields);
}

void Logger::watch_loader(int64_t steps_completed) {
  if (!file_ || file_->has_line_by_clock()) return;
  if (const std::optional<monitor::Warning> warning = loader_alarm_.check()) {
    folder_.check_lock();
    file_->write_by_clock(steps_completed, log_warning(*warning));
  }
}

void Logger::check_finite() {
  const std::optional<int64_t> failed_step = meter_.read().failed_step;
  if (!failed_step) return;
  world_.on_lead([&] { write(*failed_step, {{"warning", "diverged"}}); });
  throw Error(
      "by step {}, {} steps in a row had a non-finite loss or gradient; none of them changed the "
      "weights or a checkpoint.\nLikely causes: optim.lr is too high (it was {:.3g} then) or "
      "schedule.warmup too short; fp16 overflows (try precision=bf16 or fp32); method.temperature "
      "is tiny; or model.init holds extreme values.",
      *failed_step, job_.settings.max_skipped_steps, job_.lr(*failed_step - 1));
}

std::function<void()> Logger::syncer() const {
  return [file = file_] { file->sync(); };
}

}  // namespace swav::train
