// What the comparisons with lightly and the tests of every method leave out.

#include <algorithm>

#include <ATen/ops/randn.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "methods/patch_masks.h"
#include "nn/value.h"
#include "ops/losses/koleo.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

Arguments tiny_dinov2(const std::string& targets) {
  return tiny_variant("vit") +
         Arguments{"model.layer_scale=false",
                   "optim.lr=0.02",
                   "train.length=6steps",
                   "method={name: dino, ibot_weight: 1, koleo_weight: 0.1, drop_path: [0.1, 0.3]}",
                   "method.freeze_prototypes=1step",
                   "method.targets=" + targets};
}

}  // namespace

TEST_CASE("a patch mask has exactly the count that was asked for") {
  Random random(0, Purpose::masks);
  for (int trial = 0; trial < 500; ++trial) {
    const int64_t rows = 1 + random.below(16);
    const int64_t columns = 1 + random.below(16);
    const int64_t count = random.below(rows * columns + 1);
    CHECK(std::ranges::count(methods::draw_patch_mask(rows, columns, count, random), true) ==
          count);
  }
}

TEST_CASE("each image has one of two crops masked, in blocks, and the ratios cover their range") {
  const methods::PatchMasks masks{.seed = 1,
                                  .step = 7,
                                  .batch_size = 40,
                                  .crops = 2,
                                  .rows = 20,
                                  .columns = 20,
                                  .ratio = {0.1, 0.5}};
  std::vector<int64_t> counts;
  int64_t firsts = 0;
  double joined = 0;
  for (int64_t position = 0; position < masks.batch_size; ++position) {
    const auto both = masks.of(position);
    const bool is_first = std::ranges::count(both[0], true) > 0;
    firsts += is_first ? 1 : 0;
    CHECK(std::ranges::count(both[is_first ? 1 : 0], true) == 0);
    const std::vector<bool>& mask = both[is_first ? 0 : 1];
    counts.push_back(std::ranges::count(mask, true));
    for (size_t patch = 1; patch < mask.size(); ++patch)
      joined += mask[patch] && mask[patch - 1] ? 1.0 / counts.back() : 0;
  }
  std::ranges::sort(counts);
  for (int64_t slice = 0; slice < 40; ++slice) CHECK(counts[slice] / 4 == 10 + slice);
  CHECK((firsts > 10 && firsts < 30));
  CHECK(joined / 40 > 0.7);  // Patches that are drawn singly give 0.3.
}

TEST_CASE("copies of an image give KoLeo no gradient") {
  const at::Tensor points = nn::unit_length(at::randn({1, 6, 8}));
  points[0].slice(0, 0, 3).fill_(std::sqrt(0.125));
  points[0].slice(0, 3).slice(1, 0, 7).mul_(0.1);
  points[0].slice(0, 3).select(1, 7).fill_(-1);
  const at::Tensor loss = ops::koleo(points.requires_grad_());
  loss.backward();
  CHECK(loss.isfinite().item<bool>());
  CHECK(points.grad()[0].slice(0, 0, 3).abs().max().item<double>() == 0);
  CHECK(points.grad()[0].slice(0, 3).abs().max().item<double>() > 0);
}

TEST_CASE("DINOv2 gives one result on any ranks and micro-batches, and resumes exactly") {
  const TinyRun tiny;
  const Arguments arguments =
      tiny_dinov2(GENERATE("centering", "sinkhorn")) + Arguments{"checkpoint.every=3steps"};
  const fs::path one = tiny.train("one", arguments);
  const formats::Tensors state = final_state(one);
  const fs::path three =
      tiny.train("three", arguments + Arguments{"train.micro_batch=3", "--nproc", "3"});
  for (const char* field : {"loss", "ibot_loss", "koleo_loss", "target_entropy", "batch_entropy"})
    CHECK(largest_difference(column(three, field), column(one, field)) < 1e-3);
  CHECK(largest_difference(final_state(three), state) < 1e-2);
  fs::remove(checkpoint::checkpoint_path(one, 6));
  CHECK(largest_difference(final_state(tiny.train("one", arguments)), state) == 0);
}

TEST_CASE("DINO's collapse warning says which way its targets have failed") {
  const auto [keys, sign] = GENERATE(table<std::string, std::string>({
      {"method={teacher_temperature: 10}", "spread every target evenly"},
      {"method={targets: centering, center_momentum: 1, prototypes: 2, teacher_temperature: 0.001}",
       "the same few prototypes"},
  }));
  const TinyRun tiny;
  // Nothing is learned, so the embeddings stay apart and only the targets can tell. With this seed,
  // all are nearer to one of two prototypes.
  const fs::path run = tiny.train(
      "run", {"method.name=dino", keys,
              "augment={crops: [{size: 8, count: 2, scale: [0.9, 1]}], jitter: 0}", "seed=2",
              "model={hidden_dim: 0, feature_dim: 64, norm: group, norm_groups: 1}", "optim.lr=0",
              "train={length: 300 steps, log_every: 50 steps}"});
  CHECK_THAT(read_file(run / "train.log"),
             ContainsSubstring("collapse") && ContainsSubstring(sign));
}

TEST_CASE("what only a transformer can do is refused for a ResNet") {
  const std::string key =
      GENERATE("method.ibot_weight=1", "method.drop_path=[0, 0.1]", "optim.layer_decay=0.9");
  const TinyRun tiny;
  const Outcome outcome = tiny.attempt("run", {"method.name=dino", key});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(key.substr(0, key.find('=')) + " is for transformers"));
}

}  // namespace swav::test
