#include "train/learner.h"

#include <ATen/ops/empty.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/layers.h"
#include "device/memory.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_run.h"
#include "train/checks/memory_check.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// A loss on two of the backbone's maps alone, as a dense task has.
struct MapMethod : methods::Method {
  at::Tensor loss(const model::Features& features, const methods::Step& /*step*/) override {
    return features.maps.at(1).square().mean().add(features.maps.at(3).square().mean());
  }
};

train::Settings tiny_settings(const TinyRun& tiny, const Arguments& arguments, bool on_maps) {
  config::Node node = config::load_file(source_dir() / "tests/fixtures/tiny.yaml");
  config::apply_overrides(node, Arguments{"data.path=" + tiny.images().string()} + arguments);
  train::Settings settings = train::read_settings(std::move(node));
  if (on_maps) {
    settings.method.builder = {.make = [](const auto&) { return std::make_unique<MapMethod>(); },
                               .want = model::Want::maps};
  }
  return settings;
}

// A learner of the tiny config, in this process.
struct TinyLearner {
  TinyRun tiny;
  train::Settings settings;
  dist::World world;
  train::Job job{settings, 1};
  device::Hardware hardware = device::set_up(settings.device, at::kCPU, 1);
  train::Learner learner{job, world, hardware};
  device::Feed feed = learner.feed(0, job.total_steps);
  int64_t steps = 0;

  explicit TinyLearner(const Arguments& arguments, bool on_maps = false)
      : settings(tiny_settings(tiny, arguments, on_maps)) {
    learner.start();
  }

  bool step() {
    learner.prepare(steps);
    return learner.step(steps++, feed.next().value()).accepted.item<bool>();
  }

  formats::Tensors snapshot() {
    formats::Tensors copies;
    for (const State::Entry& entry : learner.state().entries())
      copies[entry.name] = entry.tensor.detach().clone();
    return copies;
  }

  at::Tensor tensor(const std::string& name) { return learner.state().find(name)->tensor; }
};

}  // namespace

TEST_CASE("a step that meets a non-finite value changes no tensor") {
  const std::string method = GENERATE(from_range(method_variants()));
  const std::string optimiser = GENERATE("sgd", "adamw");
  TinyLearner run(tiny_method(method) + Arguments{"optim.name=" + optimiser});
  REQUIRE(run.step());
  REQUIRE(run.step());
  const at::Tensor weight = run.tensor("layer2.0.conv1.weight").detach();
  const at::Tensor sound = weight.clone();
  weight.fill_(3e38);
  const formats::Tensors before = run.snapshot();
  CAPTURE(method, optimiser);
  CHECK(!run.step());
  CHECK(largest_difference(run.snapshot(), before) == 0);
  weight.copy_(sound);
  CHECK(run.step());
}

TEST_CASE("under GroupNorm, micro-batches give the unsplit gradients") {
  const Arguments group_norm = {"model={norm: group, norm_groups: 2}"};
  TinyLearner whole(group_norm);
  TinyLearner split(group_norm + Arguments{"train.micro_batch=5"});
  REQUIRE(whole.step());
  REQUIRE(split.step());
  for (const char* name :
       {"conv1.weight", "layer4.0.bn2.bias", "projection_head.3.weight", "prototypes.weight"}) {
    CHECK(relative_error(split.tensor(name).grad(), whole.tensor(name).grad()) < 1e-4);
  }
}

TEST_CASE("so they do for a loss on the maps") {
  const Arguments group_norm = {"model={norm: group, norm_groups: 2}"};
  TinyLearner whole(group_norm, /*on_maps=*/true);
  TinyLearner split(group_norm + Arguments{"train.micro_batch=5"}, /*on_maps=*/true);
  REQUIRE(whole.step());
  REQUIRE(split.step());
  for (const char* name : {"conv1.weight", "layer4.0.bn2.bias"}) {
    CHECK(whole.tensor(name).grad().any().item<bool>());
    CHECK(relative_error(split.tensor(name).grad(), whole.tensor(name).grad()) < 1e-4);
  }
}

TEST_CASE("batch norm sees a micro-batch at a time, and recomputing it changes no statistic") {
  TinyLearner split({"train.micro_batch=4", "model.head_batch_norm=false"});
  TinyLearner groups({"model.batch_norm_images=4", "model.head_batch_norm=false"});
  REQUIRE(split.step());
  REQUIRE(groups.step());
  CHECK(split.tensor("bn1.num_batches_tracked").item<int64_t>() ==
        3 * 2);  // micro-batches x crop sizes
  CHECK(relative_error(split.tensor("conv1.weight").grad(), groups.tensor("conv1.weight").grad()) <
        1e-3);
}

TEST_CASE("fp16 skips overflowing steps until its scale fits, then follows float32") {
  TinyLearner half({"precision=fp16"});
  half.tensor("loss_scale.value").fill_(1 << 24);
  CHECK(!half.step());
  CHECK(half.tensor("loss_scale.value").item<double>() == 1 << 23);

  TinyLearner fixed({"precision=fp16", "optim={loss_scale: 64, larc: null}"});
  TinyLearner full({"optim.larc=null"});
  REQUIRE(fixed.step());
  REQUIRE(full.step());
  const char* momentum = "optim.momentum.projection_head.3.weight";
  CHECK(fixed.tensor("conv1.weight").scalar_type() == at::kFloat);
  CHECK(relative_error(fixed.tensor(momentum), full.tensor(momentum)) < 0.1);
}

TEST_CASE("running out of memory names a micro-batch to try") {
  const TinyLearner run({});
  CHECK_THROWS_WITH(train::run_within_memory(run.job, run.world, run.hardware,
                                             [] { at::empty({int64_t{1} << 50}); }),
                    ContainsSubstring("try train.micro_batch=6"));
  const auto refusal = [&](int size, int64_t count) {
    const Outcome refused = run.tiny.attempt(
        "huge", {fmt::format("augment.crops=[{{size: {}, count: {}}}]", size, count),
                 "model.width=64", "train.batch_size=48"});
    CHECK(refused.status == 2);
    return refused.err;
  };
  // A crop of 512 pixels takes about 0.35 GB, so an image takes an eighth of the machine.
  CHECK_THAT(
      refusal(512, std::clamp<int64_t>(device::host_memory_limit() / 2'800'000'000, 2, 256)),
      ContainsSubstring("would run out of memory") && ContainsSubstring("try train.micro_batch="));
  CHECK_THAT(refusal(4096, 256), ContainsSubstring("no train.micro_batch is small enough"));
}

}  // namespace swav::test
