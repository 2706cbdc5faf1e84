#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "monitor/alarms.h"
#include "monitor/event_file.h"
#include "monitor/loss_meter.h"
#include "monitor/metrics_file.h"
#include "monitor/progress.h"
#include "train/learner.h"
#include "train/run_folder.h"

namespace swav::train {

// A run's logging: metrics.jsonl, TensorBoard's events, warnings, log lines and the
// progress bar. All ranks make every call, and rank 0 writes.
class Logger {
 public:
  // Adds its tensors to the state, and touches no file.
  Logger(const Job& job, const dist::World& world, const RunFolder& folder, Objective& objective,
         at::Device device);

  // Once the state is restored: truncates the metrics and events to the checkpoint's step.
  void open();

  // Counts a step that took `seconds`, of which `waited` for data.
  void add_step(int64_t steps_completed, const monitor::StepResult& result, double seconds,
                double waited);

  // Writes the training line for the steps since the last one, and any warning that they raise.
  void write_line(int64_t steps_completed, int64_t broken_images);

  void write(int64_t steps_completed, const monitor::Fields& fields);

  // Throws if too many steps in a row were skipped. It waits for the device.
  void check_finite();

  // A call that makes the lines so far durable, for a thread that may outlive the logger.
  std::function<void()> syncer() const;

 private:
  void watch_loader(int64_t steps_completed);

  const Job& job_;
  const dist::World& world_;
  const RunFolder& folder_;
  const methods::Method& method_;
  monitor::LossMeter meter_;
  monitor::Health health_;
  monitor::Alarms alarms_;
  monitor::LoaderAlarm loader_alarm_;
  monitor::Progress progress_;
  at::Tensor lines_;                            // in the file; on the CPU
  std::shared_ptr<monitor::MetricsFile> file_;  // on rank 0
  std::optional<monitor::EventFile> events_;    // likewise
};

}  // namespace swav::train
