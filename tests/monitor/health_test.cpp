#include "monitor/health.h"

#include <cmath>

#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "monitor/alarms.h"

namespace swav::monitor {
namespace {

using Catch::Matchers::ContainsSubstring;

// Eight prototypes along the axes, and whatever embeddings a test sets.
struct Watched : methods::Method {
  at::Tensor embeddings;
  State state;
  Health health{*this, 8, dist::alone(), state, at::kCPU};

  at::Tensor loss(const model::Features& features, const methods::Step&) override {
    return features.pooled;
  }
  methods::Diagnostics diagnostics() const override {
    return {embeddings, at::eye(8), std::log(8)};
  }

  void step(const at::Tensor& first, const at::Tensor& second, bool accepted = true) {
    embeddings = at::stack({first, second}, 1);
    health.add({at::full({}, accepted ? 1.5F : NAN), at::full({}, accepted, at::kBool)});
  }
};

bool is_near(double got, double want) { return std::abs(got - want) < 1e-5; }

constexpr Health::Reading healthy = {
    .batch_size = 256, .loss = 2, .ln_k = 4, .spread = 0.9, .agreement = 0.6, .rankme = 100};

// "name@step" for each warning of a run of 1,000 steps with a line every `every`.
std::string warnings_of(int64_t every, std::optional<int64_t> queue_step,
                        const std::function<void(int64_t, Health::Reading&)>& change) {
  State state;
  Alarms alarms(state, 1000);
  std::string names;
  for (int64_t step = every; step <= 1000; step += every) {
    Health::Reading reading = healthy;
    reading.steps = every;
    change(step, reading);
    for (const Warning& warning : alarms.check(step, reading, {.queue_step = queue_step}))
      names += fmt::format("{}@{}", warning.name, step);
  }
  return names;
}

}  // namespace

TEST_CASE("the health metrics have their defined values") {
  Watched run;
  const at::Tensor four = at::eye(8).narrow(0, 0, 4);
  run.step(four, four);
  run.step(four.mul(NAN), four, /*accepted=*/false);
  const Health::Reading even = run.health.take().value();
  CHECK(even.steps == 1);
  CHECK(even.loss == 1.5);
  CHECK(is_near(even.spread, std::sqrt(0.75)));
  CHECK(is_near(even.agreement.value(), 1));
  CHECK(is_near(even.rankme, 4));
  CHECK(is_near(even.entropy.value(), std::log(4)));
  CHECK(even.prototypes_in_use == 4);
  CHECK(!run.health.take());

  run.step(four, at::eye(8).narrow(0, 4, 4));
  CHECK(is_near(run.health.take().value().agreement.value(), 0));

  const at::Tensor same = four.narrow(0, 0, 1).expand({4, 8});
  run.step(same, same);
  const Health::Reading collapsed = run.health.take().value();
  CHECK(collapsed.spread == 0);
  CHECK(is_near(collapsed.rankme, 1));
  CHECK(collapsed.entropy == 0);
  CHECK(collapsed.prototypes_in_use == 1);
}

TEST_CASE("each sign of collapse is warned of once, however often lines come") {
  using Reading = Health::Reading;
  const int64_t every = GENERATE(1, 50, 150);
  CHECK(warnings_of(every, {}, [](int64_t, Reading&) {}).empty());
  CHECK(warnings_of(every, {}, [](int64_t, Reading& r) { r.spread = 0; }) == "collapse@150");
  CHECK(warnings_of(every, {}, [](int64_t, Reading& r) { r.agreement = 0; }) == "collapse@150");
  CHECK(warnings_of(every, {}, [](int64_t, Reading& r) { r.loss = 4; }) == "collapse@600");
  const auto slow_start = [](int64_t step, Reading& r) {
    if (step > 450) return;
    r.loss = 4.1;
    r.agreement = 0.02;
  };
  CHECK(warnings_of(every, {}, slow_start).empty());
}

TEST_CASE("a rise at the queue's start is warned of only if it lasts") {
  const int64_t every = GENERATE(1, 50);
  const auto rise_until = [](int64_t end) {
    return [end](int64_t step, Health::Reading& r) { r.loss = step > 300 && step <= end ? 3 : 2; };
  };
  CHECK(warnings_of(every, 300, rise_until(1000)) == "queue_rise@500");
  CHECK(warnings_of(every, 300, rise_until(350)).empty());
  CHECK(warnings_of(every, {}, rise_until(1000)).empty());
}

TEST_CASE("the loader is blamed only after a minute of waiting for it") {
  LoaderAlarm alarm;
  alarm.add_step(100, 100);
  alarm.add_step(30, 29);
  CHECK(!alarm.check());
  alarm.add_step(30, 1);
  CHECK_THAT(alarm.check().value().message,
             ContainsSubstring("50%") && ContainsSubstring("data.workers"));
  alarm.add_step(60, 6);
  CHECK(!alarm.check());
}

}  // namespace swav::monitor
