// Whole training steps, computed by the CUDA kernels under the emulator.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "ops/backend.h"
#include "tests/emulator/simt.h"
#include "tests/support/in_process.h"
#include "tests/support/recording.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

// Puts them in the place of the CPU's while it lives. With no start-up check, a wrong one is not
// replaced by its reference implementation.
struct EmulatedBodies {
  ops::Backend before =
      std::exchange(ops::backend(at::kCPU), {.bodies = kernels::cuda_bodies(), .is_checked = true});

  EmulatedBodies() {
    simt::dry_launches.reset();
    simt::launches = 0;
  }
  ~EmulatedBodies() { ops::backend(at::kCPU) = before; }
};

}  // namespace

TEST_CASE("the CUDA kernels replay the recorded run of SwAV with a queue") {
  const Recording recording("swav_queue");
  const EmulatedBodies emulated;
  train_on(at::kCPU, recording.command({"device=cpu"}));
  CHECK(simt::launches > 1000);
  recording.check_run();
}

TEST_CASE("the CUDA kernels give the CPU's losses for a ViT that learns to segment") {
  const TinyRun tiny;
  const Arguments arguments =
      tiny_variant("vit") + TinyTask(tiny, "light").arguments +
      Arguments{"train={length: 3 steps, batch_size: 2}", "method.validation=null",
                "method.validation_targets=null", "optim={name: adamw, lr: 0.01, larc: null}"};
  const std::vector<double> want = column(tiny.train("host", arguments), "loss");
  const EmulatedBodies emulated;
  CHECK(largest_difference(column(train_on(at::kCPU, tiny, "emulated", arguments), "loss"), want) <
        1e-4);
  CHECK(simt::launches > 100);
}

}  // namespace swav::test
