#include "monitor/progress.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace swav::monitor {
namespace {

constexpr double seconds_between_bars = 0.5;

}  // namespace

Progress::Progress(int64_t first_step, int64_t total_steps, int64_t steps_per_epoch,
                   int64_t batch_size)
    : first_step_(first_step),
      step_(first_step),
      total_steps_(total_steps),
      steps_per_epoch_(steps_per_epoch),
      batch_size_(batch_size) {}

Progress::~Progress() { log::set_status(""); }

void Progress::add_step(double seconds, double waited) {
  // What comes before, and the first step's warming up, say nothing of the time left.
  if (++step_ == first_step_ + 1) since_start_.restart();
  ++recent_.steps;
  recent_.seconds += seconds;
  recent_.waited += waited;
}

Progress::Speed Progress::speed() const {
  const Window& window = recent_.steps > 0 ? recent_ : previous_;
  if (window.seconds <= 0) return {};
  return {window.steps * batch_size_ / window.seconds, window.waited / window.seconds};
}

std::string Progress::summary(std::string_view health) const {
  const auto [rate, data_wait] = speed();
  const int64_t timed = step_ - first_step_ - 1;
  const double each =
      timed > 0 ? since_start_.seconds() / timed : batch_size_ / std::max(rate, 1e-9);
  const double left = each * (total_steps_ - step_);
  return fmt::format("loss {}{}{}  {:.{}f} images/s  data wait {:.0f}%  {} left",
                     loss_ ? fmt::format("{:.4f}", *loss_) : "-", health.empty() ? "" : " ", health,
                     rate, rate < 100 ? 1 : 0, 100 * data_wait, format_seconds(left));
}

void Progress::print_line(std::optional<double> loss, double lr, std::string_view health) {
  loss_ = loss;
  log::info("step {}/{}  epoch {:.2f}  lr {:.3g}  {}", step_, total_steps_,
            static_cast<double>(step_) / steps_per_epoch_, lr, summary(health));
  previous_ = std::exchange(recent_, {});
}

bool Progress::wants_bar() const {
  const bool is_due = step_ == first_step_ + 1 || since_bar_.seconds() >= seconds_between_bars;
  return is_due && log::terminal_width() > 0;
}

void Progress::draw_bar(std::optional<double> loss) {
  if (loss) loss_ = loss;
  since_bar_.restart();
  const std::string text = fmt::format("{:3}%  {}", 100 * step_ / total_steps_, summary());
  // A line that wraps could not be erased.
  const int64_t room = log::terminal_width() - 1;
  const int64_t cells = std::min<int64_t>(room - std::ssize(text) - 3, 30);
  if (cells < 5) {
    log::set_status(text.substr(0, room));
    return;
  }
  const std::string done(cells * step_ / total_steps_, '#');
  log::set_status(fmt::format("[{:-<{}}] {}", done, cells, text));
}

}  // namespace swav::monitor
