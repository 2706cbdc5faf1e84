#include "tools/starter.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/layers.h"
#include "tests/support/tiny_run.h"
#include "train/settings.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a starter config fits any collection on any machine") {
  const int64_t count = GENERATE(2, 5, 200, 10'000, 20'000'000);
  const int side = GENERATE(3, 32, 100, 4000);
  const int gpus = GENERATE(0, 1, 3);
  const std::string yaml = tools::starter_config({.images = "/my: photos #1\n",
                                                  .output = "run",
                                                  .count = count,
                                                  .short_side = side,
                                                  .gpus = gpus,
                                                  .memory = 8'000'000'000});
  CAPTURE(yaml);
  const train::Settings settings = train::read_settings(config::parse_yaml(yaml, "starter"));
  CHECK(settings.data.path == "/my: photos #1\n");
  CHECK(std::ranges::count(yaml, '\n') < 35);
  CHECK(settings.augment.largest_size() <= std::max(side, 8));
  REQUIRE((settings.batch_size >= 2 && settings.batch_size <= count));
  if (gpus > 0 && count >= 200) CHECK(settings.batch_size % gpus == 0);
  const int64_t steps = settings.length.steps(count / settings.batch_size);
  CHECK(steps >= 100);
  if (gpus == 0) CHECK(steps * settings.batch_size < 5'000'000);
  if (gpus == 1 && count > 10'000 && side == 4000) {
    CHECK(settings.model.arch == "resnet50");
    CHECK(settings.augment.crop_count() == 8);
    CHECK_THAT(yaml, ContainsSubstring("micro_batch") && ContainsSubstring("queue_length"));
  }
}

TEST_CASE("a starter config for a CPU starts with small crops only when time is short") {
  const tools::StarterInputs cifar{.images = "images",
                                   .output = "run",
                                   .count = 50'000,
                                   .short_side = 32,
                                   .memory = 8'000'000'000};
  const auto affording = [&](int64_t steps) {
    return train::read_settings(config::parse_yaml(tools::starter_config(cifar, steps), "starter"));
  };
  const int64_t steps_per_epoch = cifar.count / affording(1).batch_size;
  const train::Settings hurried = affording(4 * steps_per_epoch);
  CHECK(hurried.optim.name == optim::Options::Name::muon);
  CHECK(hurried.length.steps(steps_per_epoch) == 10 * steps_per_epoch);
  CHECK(hurried.small_start.value().until.steps(steps_per_epoch) == 9 * steps_per_epoch);

  const train::Settings patient = affording(100 * steps_per_epoch);
  CHECK_FALSE(patient.small_start.has_value());
  CHECK(patient.length.steps(steps_per_epoch) == 100 * steps_per_epoch);
}

TEST_CASE("init writes a config that draws no advice, and keeps an existing file") {
  const TinyRun tiny(GENERATE(3, 300));
  const Arguments command = swav_train({"init", tiny.images(), "-o", tiny / "a/b.yaml"});
  CHECK_THAT(run(command).err, ContainsSubstring("--from"));
  const Outcome checked = run(swav_train({tiny / "a/b.yaml", "--dry-run"}));
  CHECK(checked.status == 0);
  CHECK(checked.err.empty());
  CHECK_THAT(checked.out, ContainsSubstring("output: runs/b\n"));
  CHECK(run(command).status == 2);
  CHECK(run(command + Arguments{"--force", "--time", "5 epochs"}).status == 2);
}

TEST_CASE("init continues from weights, for as long as it is given") {
  const TinyRun tiny(64);
  const fs::path source = tiny.train("run", {"augment.mean=[0.1, 0.2, 0.3]", "model.norm=group"});
  const Outcome outcome =
      run(swav_train({"init", tiny.images(), "--from", source, "--time", "100 days"}));
  CHECK_THAT(outcome.err, ContainsSubstring("prototypes") && !ContainsSubstring("fresh"));
  const train::Settings settings = train::read_settings(config::parse_yaml(outcome.out, "starter"));
  CHECK(settings.model.init == source);
  CHECK(settings.config.value("model.width") == "4");
  CHECK(settings.config.value("model.norm") == "group");
  CHECK(settings.augment.mean[0] == 0.1);
  CHECK(settings.augment.largest_size() == 16);
  CHECK(settings.length.steps(64 / settings.batch_size) > 10'000);
}

}  // namespace swav::test
