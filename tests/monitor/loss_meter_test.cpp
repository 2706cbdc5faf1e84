#include "monitor/loss_meter.h"

#include <cmath>

#include <ATen/ops/full.h>
#include <catch2/catch_test_macros.hpp>

namespace swav::monitor {
namespace {

StepResult result(double loss, bool accepted, bool lowers_scale = false) {
  return {at::full({}, loss), at::full({}, accepted, at::kBool),
          at::full({}, lowers_scale, at::kBool)};
}

}  // namespace

TEST_CASE("a line's loss is the mean of the finite ones since the last line") {
  State state;
  LossMeter meter(state, at::kCPU, 10);
  meter.add(1, result(100, true));
  meter.clear();
  CHECK(!meter.read().loss);
  meter.add(2, result(1, true));
  meter.add(3, result(NAN, false));
  meter.add(4, result(2, true));
  CHECK(meter.read().loss == 1.5);
  CHECK(meter.read().skipped == 1);
}

TEST_CASE("rejections in a row fail a run at a recorded step, unless they lower the loss scale") {
  State state;
  LossMeter meter(state, at::kCPU, 2);
  meter.add(1, result(NAN, false));
  meter.add(2, result(1, true));
  meter.add(3, result(1, false, true));
  meter.add(4, result(INFINITY, false));
  meter.clear();
  CHECK(!meter.read().failed_step);
  meter.add(5, result(NAN, false));
  meter.add(6, result(NAN, false));
  meter.add(7, result(1, true));
  CHECK(meter.read().failed_step == 5);
}

}  // namespace swav::monitor
