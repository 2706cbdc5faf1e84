// The CUDA bodies on the stand-in device, with their launches counted and not run.

#include <ATen/ops/rand.h>
#include <catch2/catch_test_macros.hpp>

#include "config/layers.h"
#include "tests/emulator/dry_device.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_run.h"
#include "train/learner.h"

namespace swav::test {

TEST_CASE("a ResNet-50 step in bfloat16 takes at most 1,300 launches") {
  const TinyRun tiny;
  // Neither the width nor the crops' sizes change the count.
  config::Node node = config::load_file(source_dir() / "configs/swav.yaml");
  config::apply_overrides(node, Arguments{"data.path=" + tiny.images().string(), "model.width=8",
                                          "augment.crops.0.size=32", "augment.crops.1.size=16",
                                          "train.batch_size=2", "method.queue_length=0",
                                          "method.freeze_prototypes=0steps", "precision=bf16"});
  const train::Settings settings = train::read_settings(std::move(node));
  const device::Hardware hardware{dry_device(), at::kBFloat16};
  const dist::World world({}, {}, hardware.device);
  const train::Job job(settings, 1);
  train::Learner learner(job, world, hardware);
  learner.start();
  device::Feed feed = learner.feed(0, 2);
  learner.step(0, feed.next().value());
  const device::Batch batch = feed.next().value();
  take_launches();
  simt::dry_launches = 0;
  learner.step(1, batch);

  int total = simt::dry_launches.value();
  UNSCOPED_INFO("fused kernels: " << total);
  CHECK(total > 6 * 53 * 2);
  for (const auto& [operation, count] : take_launches()) {
    UNSCOPED_INFO(operation << ": " << count);
    total += count;
  }
  CHECK(total <= 1300);
}

TEST_CASE("the device pads a stem to four channels, which changes no result") {
  const at::Tensor input = at::rand({2, 3, 9, 7});
  const at::Tensor weight = at::rand({8, 3, 3, 3});
  const auto run = [&](at::Device device) {
    const at::Tensor own = weight.to(device).detach().requires_grad_();
    const at::Tensor output = ops::Filter(own, 2).convolve(input.to(device));
    output.backward(output.detach());
    return std::pair(output, own.grad());
  };
  take_launches();
  const auto [output, gradient] = run(dry_device());
  const auto [want, wanted_gradient] = run(at::kCPU);
  CHECK(take_launches().contains("fill_"));  // the zeros
  CHECK(relative_error(output, want) < 1e-6);
  CHECK(relative_error(gradient, wanted_gradient) < 1e-6);
}

}  // namespace swav::test
