#include "ops/check/trials.h"

#include <catch2/catch_test_macros.hpp>

#include "each_body.h"
#include "ops/kernel_choice.h"

namespace swav::test {

TEST_CASE("correct kernels pass the self-check") {
  const EachBody body;
  const std::vector<std::string> mismatched = ops::self_check(body.device());
  CAPTURE(mismatched);
  CHECK(mismatched.empty());
}

TEST_CASE("a kernel gives the same bits every time") {
  const EachBody body;
  for (const ops::Kernel kernel : ops::all_kernels) {
    CAPTURE(ops::name_of(kernel));
    const auto run = [&] { return ops::small_trials(kernel, body.device()).front().run(); };
    CHECK(ops::relative_difference(run(), run()) == 0);
  }
}

TEST_CASE("kernels match their reference implementations at full size", "[.slow]") {
  const EachBody body;
  for (const ops::Kernel kernel : ops::all_kernels) {
    CAPTURE(ops::name_of(kernel));
    const ops::Trial trial = ops::full_trial(kernel, body.device());
    const auto want =
        ops::run_on(ops::BodyOverride::on_reference, ops::full_trial(kernel, body.device()));
    CHECK(ops::relative_difference(trial.run(), want) <= trial.tolerance);
  }
}

}  // namespace swav::test
