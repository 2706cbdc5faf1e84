#include "optim/schedule.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "config/reader.h"
#include "optim/options.h"

namespace swav::optim {
namespace {

// The learning rates of 8 steps, at 2 an epoch, with a peak of 1.
void check_rates(std::string_view yaml, const std::vector<double>& expected) {
  Schedule schedule;
  config::read_yaml(yaml, [&](config::Section section) { schedule.read(section); });
  for (int64_t step = 0; step < 8; ++step) {
    CAPTURE(yaml, step);
    CHECK(schedule.rate(1, step, 8, 2) == Catch::Approx(expected.at(step)).margin(1e-6));
  }
}

}  // namespace

TEST_CASE("warm-up includes both ends, and cosine follows it") {
  // 0.2 + 0.8 (1 + cos 0°, 45°, 90°, 135°) / 2
  check_rates("{warmup: 2 epochs, start_lr: 0.4, final_lr: 0.2}",
              {0.4, 0.6, 0.8, 1, 1, 0.882843, 0.6, 0.317157});
}

TEST_CASE("a learning rate that changes by epoch holds through each") {
  // (1 + cos 0°, 45°, 90°, 135°) / 2
  check_rates("{by_epoch: true, final_lr: 0}",
              {1, 1, 0.853553, 0.853553, 0.5, 0.5, 0.146447, 0.146447});
}

TEST_CASE("a step schedule counts milestones from the start of the run") {
  check_rates("{name: step, warmup: 3 steps, milestones: [2 epochs, 7 steps], factor: 0.5}",
              {0, 0.5, 1, 1, 0.5, 0.5, 0.5, 0.25});
}

TEST_CASE("a constant schedule stays at the peak") {
  check_rates("{name: constant, warmup: 1 step, start_lr: 0.1}", {0.1, 1, 1, 1, 1, 1, 1, 1});
}

TEST_CASE("learning rates scale from the reference batch") {
  CHECK(Options{}.batch_factor(4096) == 1);
  CHECK(Options{.lr_scaling = Options::Scaling::linear}.batch_factor(4096) == 16);
  CHECK(Options{.lr_scaling = Options::Scaling::sqrt, .reference_batch = 1024}.batch_factor(4096) ==
        2);
}

}  // namespace swav::optim
