#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace swav::optim {

double along_cosine(double first, double last, double progress) {
  return last + (first - last) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

void Schedule::read(config::Section section) {
  section.choose("name", name, "The learning rate schedule after warm-up",
                 {"cosine", "step", "constant", "polynomial"});
  section.read("warmup", warmup, "Length of the linear warm-up from start_lr to optim.lr");
  section.read("start_lr", start_lr, "The learning rate at the start of warm-up",
               config::at_least(0));
  section.read("final_lr", final_lr, "The last learning rate of cosine decay", config::at_least(0));
  section.read("milestones", milestones, "When step decay lowers the learning rate, from step 0");
  section.read("factor", factor, "The factor (gamma) of step decay at each milestone",
               config::above(0));
  section.read("power", power, "The exponent of polynomial decay", config::above(0));
  section.read("horizon", horizon, "When polynomial decay reaches 0; null is the end of the run",
               config::above(0));
  section.read("by_epoch", by_epoch, "After warm-up, change the learning rate once an epoch");

  if (name == Name::step && milestones.empty()) {
    section.reject("name",
                   "is step, which needs schedule.milestones, such as [30 epochs, 60 epochs]");
  }
}

double Schedule::rate(double peak, int64_t step, int64_t total_steps,
                      int64_t steps_per_epoch) const {
  const int64_t warm = warmup.steps(steps_per_epoch);
  // As in SwAV, warm-up includes both its ends, so the peak comes twice.
  if (step < warm) return start_lr + (peak - start_lr) * step / std::max<int64_t>(warm - 1, 1);
  if (name == Name::constant) return peak;
  if (by_epoch) step = std::max(step - step % steps_per_epoch, warm);
  if (name == Name::step) {
    const auto passed = [&](const config::Duration& at) {
      return at.steps(steps_per_epoch) <= step;
    };
    return peak * std::pow(factor, std::ranges::count_if(milestones, passed));
  }
  const bool is_polynomial = name == Name::polynomial;
  const int64_t end = is_polynomial && horizon ? horizon->steps(steps_per_epoch) : total_steps;
  const double progress = static_cast<double>(step - warm) / std::max<int64_t>(end - warm, 1);
  if (is_polynomial) return peak * std::pow(std::max(1 - progress, 0.0), power);
  return along_cosine(peak, final_lr, progress);
}

}  // namespace swav::optim
