// Memory on the stand-in device, with the CUDA bodies' allocations made and their launches not run.

#include "train/checks/footprint.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "device/memory.h"
#include "ops/losses/pixel_loss.h"
#include "tests/emulator/dry_device.h"
#include "tests/placement/runtime.h"
#include "tests/support/in_process.h"
#include "tests/support/tiny_tasks.h"
#include "train/checks/memory_check.h"

namespace swav::test {
namespace {

// As narrow as its keys allow, but with each family's proportions.
Arguments backbone_keys(const std::string& name) {
  std::string keys = "arch: " + name;
  for (const auto& [key, yaml] : model::KeyValues{{"width", "8"},
                                                  {"stem", "imagenet"},
                                                  {"embed_dim", "16"},
                                                  {"heads", "1"},
                                                  {"mlp_dim", "64"},
                                                  {"depth", "8"},
                                                  {"layer_scale", "true"}}) {
    if (model::family_of(name)->has_key(key)) keys += fmt::format(", {}: {}", key, yaml);
  }
  if (model::family_of(name)->has_key("embed_dim")) keys += ", patch_size: 8";
  return {fmt::format("model={{{}}}", keys)};
}

std::vector<std::string> jobs() {
  std::vector<std::string> all = method_variants() + task_variants();
  all.emplace_back("patches");
  return all;
}

Arguments job_keys(const TinyRun& tiny, const std::string& name) {
  if (std::ranges::count(task_variants(), name) > 0)
    return TinyTask(tiny, name).arguments + Arguments{"augment.crops=[{size: 64}]"};
  const Arguments method = name == "patches"
                               ? tiny_method("distill") + Arguments{"method.patch_weight=1"}
                               : tiny_method(name);
  return method + Arguments{"augment.crops=[{size: 64, count: 2}, {size: 32, count: 2}]"};
}

struct Stepper {
  train::Settings settings;
  device::Hardware hardware;
  dist::World world{{}, {}, hardware.device};
  train::Job job{settings, 1};

  Stepper(const TinyRun& tiny, const Arguments& keys, at::ScalarType type = at::kBFloat16)
      : settings(settings_of(tiny.command("run", keys))), hardware{dry_device(), type} {}

  double estimate() const {
    return train::Footprint(job, train::Objective(job, world, at::kMeta), hardware.type)
        .peak(job.images_per_rank, job.micro_batch);
  }

  // Returns the peak of a step.
  double step() const {
    device::take_peak_bytes(hardware.device);
    const int64_t before = device::take_peak_bytes(hardware.device);
    train::run_within_memory(job, world, hardware, [&] {
      train::Learner learner(job, world, hardware);
      learner.step(0, learner.feed(0, 1).next().value());
    });
    return static_cast<double>(device::take_peak_bytes(hardware.device) - before);
  }
};

// The state would hide an error in the activations, so the growth with the batch must hold too.
void check_estimate(const TinyRun& tiny, const Arguments& keys,
                    at::ScalarType type = at::kBFloat16) {
  const Stepper small(tiny, keys + Arguments{"train.batch_size=6"}, type);
  const Stepper large(tiny, keys + Arguments{"train.batch_size=12"}, type);
  const double less = small.step();
  const double more = large.step();
  CHECK(large.estimate() / more == Catch::Approx(1).margin(0.25));
  CHECK((large.estimate() - small.estimate()) / (more - less) == Catch::Approx(1).margin(0.25));
}

}  // namespace

TEST_CASE("a step's estimated memory is within a quarter of its peak, for each family and task") {
  const TinyRun tiny;
  const std::string name = GENERATE(from_range(jobs()));
  for (const model::Family& family : model::families()) {
    // One that cannot be made narrow is slow here, so it gets one job without maps and one with.
    const bool is_narrow = family.has_key("width") || family.has_key("embed_dim");
    if (!is_narrow && name != "simclr" && name != "light") continue;
    CAPTURE(name, family.architectures.front());
    check_estimate(tiny, backbone_keys(family.architectures.front()) + job_keys(tiny, name));
  }
}

TEST_CASE("the memory estimate holds for other backbones, norms and precisions") {
  const TinyRun tiny;
  const Arguments keys = GENERATE(
      backbone_keys("resnet50"), backbone_keys("resnet18") + Arguments{"model.stem=small"},
      backbone_keys("resnet18") + Arguments{"model.norm=group"},
      backbone_keys("resnet18") + Arguments{"model.norm=frozen"},
      backbone_keys("resnet18") +
          Arguments{"data.channels=all", "data.band_mean=[0, 0, 0]", "data.band_std=[99, 99, 99]"},
      backbone_keys("vit_tiny") + Arguments{"model.layer_scale=false"});
  const at::ScalarType type = GENERATE(at::kBFloat16, at::kFloat);
  CAPTURE(keys, type);
  check_estimate(tiny, keys + Arguments{"augment.crops=[{size: 48, count: 2}]"}, type);
}

TEST_CASE("a step that runs out of memory names a micro-batch, with which it fits") {
  const TinyRun tiny;
  const std::string name = GENERATE(from_range(jobs()));
  CAPTURE(name);
  const Arguments keys = backbone_keys("resnet10") + job_keys(tiny, name) +
                         Arguments{"model.width=4", "train.batch_size=48"};
  const Stepper whole(tiny, keys);
  const Capacity capacity(static_cast<int64_t>(0.4 * whole.step()));
  std::string message;
  try {
    whole.step();
  } catch (const Error& error) {
    message = error.what();
  }
  // Dice is over the whole batch, and so is its head, which here is larger than the backbone.
  if (name == "dice") {
    CHECK_THAT(message, Catch::Matchers::ContainsSubstring("a smaller train.batch_size"));
    return;
  }
  const std::string key = "train.micro_batch=";
  REQUIRE_THAT(message, Catch::Matchers::ContainsSubstring("try " + key));
  const int advised = std::stoi(message.substr(message.find(key) + key.size()));
  CHECK(advised < 24);
  CHECK_NOTHROW(Stepper(tiny, keys + Arguments{key + std::to_string(advised)}).step());
}

TEST_CASE("the segmentation loss never holds upsampled logits on a device") {
  const at::Device device = dry_device();
  const at::Tensor logits = at::zeros({2, 100, 8, 8}).to(device).requires_grad_();
  const at::Tensor masks = at::zeros({2, 64, 64}, at::kByte).to(device);
  const Capacity capacity(100 * masks.numel());  // a quarter of them
  CHECK_NOTHROW(ops::pixel_loss(logits, masks, at::ones({256}).to(device), false).backward());
}

TEST_CASE("pinned memory is counted as it is rounded, and too much is refused") {
  const TinyRun tiny;
  const Arguments keys = {"augment.crops=[{size: 16, count: 2}]", "train.batch_size=3"};
  const Stepper small(tiny, keys);
  CHECK(device::Feed::bytes(small.job.images, small.job.loader_settings(1), stand_in()) ==
        4 * 8192);  // Each of 4 slots needs 4,608 bytes.
  const Stepper huge(tiny, {"augment.crops=[{size: 4096, count: 256}]", "train.batch_size=48"});
  CHECK_THROWS_WITH(huge.step(), Catch::Matchers::ContainsSubstring("out of host memory"));
}

}  // namespace swav::test
