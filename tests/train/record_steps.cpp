// usage: record-steps CONFIG [key=value ...]
// Trains, and writes into `output` all that another trainer needs to repeat and check each step.

#include <iostream>

#include "formats/safetensors.h"
#include "tests/support/in_process.h"
#include "train/learner.h"

namespace swav::test {
namespace {

formats::Tensors state_of(train::Learner& learner) {
  formats::Tensors tensors;
  for (const State::Entry& entry : learner.state().entries()) {
    tensors[entry.name] = entry.tensor.detach();
    if (entry.tensor.grad().defined()) tensors["gradient." + entry.name] = entry.tensor.grad();
  }
  return tensors;
}

void record(const train::Settings& settings) {
  const dist::World world;
  const train::Job job(settings, 1);
  const device::Hardware hardware = device::set_up(settings.device, at::kCPU, 1);
  train::Learner learner(job, world, hardware);
  learner.start();
  formats::write_safetensors(settings.output / "start.safetensors", state_of(learner), {});
  device::Feed feed = learner.feed(0, job.total_steps);
  for (int64_t number = 0; const std::optional<device::Batch> batch = feed.next(); ++number) {
    learner.prepare(number);
    const at::Tensor loss = learner.step(number, *batch).loss;
    const std::vector<nn::Masking> masks = learner.objective().method->masks();
    formats::Tensors tensors = state_of(learner);
    tensors["loss"] = loss;
    for (size_t i = 0; i < batch->views.size(); ++i)
      tensors[fmt::format("view.{}", i)] = batch->views[i];
    for (size_t i = 0; i < masks.size(); ++i) {
      tensors[fmt::format("patches.{}", i)] = masks[i].patches;
      tensors[fmt::format("branch_scales.{}", i)] = masks[i].branch_scales;
    }
    std::erase_if(tensors, [](const auto& entry) { return !entry.second.defined(); });
    formats::write_safetensors(settings.output / fmt::format("{}.safetensors", number), tensors,
                               {});
  }
}

}  // namespace
}  // namespace swav::test

int main(int count, char** arguments) try {
  swav::test::record(swav::test::settings_of({arguments, arguments + count}));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
