#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace swav::monitor {

// A run's throughput, progress bar and log lines.
class Progress {
 public:
  struct Speed {
    double images_per_second = 0;
    double data_wait = 0;  // the share of the steps' time
  };

  Progress(int64_t first_step, int64_t total_steps, int64_t steps_per_epoch, int64_t batch_size);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // Counts a step that took `seconds`, of which `waited` for data.
  void add_step(double seconds, double waited);

  // Counts time spent waiting for the device to finish the steps so far.
  void add_wait(double seconds) { recent_.seconds += seconds; }

  // Since the last line.
  Speed speed() const;

  // Prints a line with `health` beside the loss, and starts the next.
  void print_line(std::optional<double> loss, double lr, std::string_view health);

  // Whether there is a terminal whose bar is due to be drawn.
  bool wants_bar() const;
  void draw_bar(std::optional<double> loss);

 private:
  struct Window {
    int64_t steps = 0;
    double seconds = 0;
    double waited = 0;
  };

  std::string summary(std::string_view health = {}) const;

  int64_t first_step_;
  int64_t step_;
  int64_t total_steps_;
  int64_t steps_per_epoch_;
  int64_t batch_size_;
  Window recent_;
  Window previous_;
  std::optional<double> loss_;
  Stopwatch since_start_;
  Stopwatch since_bar_;
};

}  // namespace swav::monitor
