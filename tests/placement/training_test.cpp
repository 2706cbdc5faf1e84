#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "checkpoint/format.h"
#include "tests/placement/stand_in.h"
#include "tests/support/in_process.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

// Every registered method, and then the options that take other paths through a step.
std::vector<Arguments> variants() {
  std::vector<Arguments> all = {
      {"method.queue_first_pass=true", "method.hard_assignments=3steps"},
      {"train.micro_batch=6", "optim.larc.clip=true", "optim.nesterov=true"},
      {"optim.name=adamw", "optim.lr=0.001", "model.norm=group"},
      {"optim.name=muon"},
      {"optim.larc=null", "optim.lr=0.001", "model.norm=frozen", "model.stem=imagenet"},
      {"method.name=supervised", "model.freeze_backbone=true", "method.label_smoothing=0.1"},
  };
  for (const std::string& name : run_variants()) all.push_back(tiny_variant(name));
  all.push_back(tiny_variant("vit") + tiny_variant("bands") + tiny_variant("bf16"));
  all.push_back(tiny_method("distill") + tiny_variant("bf16") +
                Arguments{"method.patch_weight=1", "train.micro_batch=5"});
  return all;
}

bool names_a_method(const Arguments& variant) {
  return variant[0].starts_with("method.name=") || variant[0].starts_with("method={name");
}

}  // namespace

TEST_CASE("an ordinary step never waits for the device") {
  Arguments variant = GENERATE(from_range(variants()));
  // SwAV asks the device whether its queue is full, until it is. This one is after one step.
  if (variant[0] == "method.name=swav" || !names_a_method(variant))
    variant = variant + Arguments{"method.queue_length=12", "method.queue_start=0steps"};
  CAPTURE(variant);
  const TinyRun tiny;
  const auto waits_in = [&](const std::string& length) {
    take_waits();
    train_on(stand_in(), tiny, length,
             variant + Arguments{"train.length=" + length, "train.log_every=1hour"});
    return take_waits();
  };
  // Both runs start, log and save once, so any further wait comes from the further steps.
  const Waits shorter = waits_in("2steps");
  const Waits longer = waits_in("4steps");
  CHECK_FALSE(shorter.reads.empty());
  CHECK(longer.reads == shorter.reads);
  CHECK(longer.blocking_copies == shorter.blocking_copies);
}

TEST_CASE("a run on the device evaluates, saves, and resumes into its next epoch exactly") {
  const Arguments variant = GENERATE(from_range(variants()));
  CAPTURE(variant);
  const TinyRun tiny;
  const Arguments settings =
      variant + Arguments{"train.length=5steps", "checkpoint.every=3steps", tiny.knn("4steps")};
  const fs::path run = train_on(stand_in(), tiny, "run", settings);
  const formats::Tensors unbroken = final_state(run);
  const std::vector<double> scores = column(run, "knn_top1");
  CHECK(scores.size() == 3);

  fs::remove(checkpoint::checkpoint_path(run, 5));
  REQUIRE(checkpoint::saved_steps(run) == std::vector<int64_t>{3});
  train_on(stand_in(), tiny, "run", settings);
  CHECK(largest_difference(final_state(run), unbroken) == 0);
  CHECK(column(run, "knn_top1") == scores);
}

TEST_CASE("validation on the device gives the CPU's metrics") {
  const std::string method = GENERATE("supervised", "arcface");
  const TinyRun tiny;
  const Arguments arguments =
      tiny_method(method) + tiny.validation() + Arguments{"train.length=2steps", "kernels=twins"};
  const fs::path device = train_on(stand_in(), tiny, "device", arguments);
  const fs::path host = train_on(at::kCPU, tiny, "host", arguments);
  for (const char* field : {"val_loss", "val_top1", "val_pair_accuracy"})
    CHECK(largest_difference(column(device, field), column(host, field)) < 1e-3);
}

TEST_CASE("a task on the device gives the CPU's metrics, and its steps never wait") {
  const std::string name = GENERATE(from_range(task_variants()));
  CAPTURE(name);
  const TinyRun tiny;
  const TinyTask task(tiny, name);
  const Arguments arguments = task.arguments + Arguments{"train.length=2steps", "kernels=twins"};
  const fs::path device = train_on(stand_in(), tiny, "device", arguments);
  const fs::path host = train_on(at::kCPU, tiny, "host", arguments);
  CHECK(largest_difference(column(device, "loss"), column(host, "loss")) < 1e-3);
  CHECK(largest_difference(column(device, "val_" + task.metric),
                           column(host, "val_" + task.metric)) < 0.1);

  const auto waits_in = [&](const std::string& length) {
    take_waits();
    train_on(stand_in(), tiny, length,
             task.arguments + Arguments{"train.length=" + length, "train.log_every=1hour",
                                        "precision=bf16", "train.micro_batch=5"});
    return take_waits();
  };
  const Waits shorter = waits_in("2steps");
  const Waits longer = waits_in("4steps");
  CHECK(longer.reads == shorter.reads);
  CHECK(longer.blocking_copies == shorter.blocking_copies);
}

TEST_CASE("cuDNN is autotuned in training steps alone, and never in a deterministic run") {
  const TinyRun tiny;
  const auto autotuned = [&](const std::string& output, const Arguments& extra) {
    take_autotuned_convolutions();
    train_on(stand_in(), tiny, output, Arguments{"train.length=1step"} + extra);
    return take_autotuned_convolutions();
  };
  const int of_a_step = autotuned("plain", {});
  CHECK(of_a_step > 0);
  CHECK(autotuned("scored", {tiny.knn("1step")}) == of_a_step);
  device::set_up({}, stand_in(), 1);  // as a command does
  CHECK_FALSE(at::globalContext().benchmarkCuDNN());
  CHECK(autotuned("repeatable", {"deterministic=true"}) == 0);
  at::globalContext().setDeterministicAlgorithms(false, false);
}

TEST_CASE("steps on the device give the CPU's losses") {
  const Arguments variant = GENERATE(from_range(variants()));
  CAPTURE(variant);
  const TinyRun tiny;
  const auto losses_on = [&](at::Device device, const std::string& output) {
    return column(
        train_on(device, tiny, output, variant + Arguments{"train.length=2steps", "kernels=twins"}),
        "loss");
  };
  const std::vector<double> losses = losses_on(stand_in(), "device");
  CHECK(losses.size() == 2);
  const bool is_rounded = std::ranges::count(variant, "precision=bf16") > 0;
  CHECK(largest_difference(losses, losses_on(at::kCPU, "host")) < (is_rounded ? 0.1 : 1e-4));
}

}  // namespace swav::test
