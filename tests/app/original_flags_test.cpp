#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "launch/socket.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

// `flags` is split by the shell, as in a launch script.
Outcome launch(const TinyRun& tiny, const std::string& flags) {
  return run(Arguments{"sh", "-c", "exec \"$@\" " + flags, "sh"} +
             swav_train({"--data_path", tiny.images(), "--dump_path", tiny / "run"}));
}

void check_config(const Outcome& outcome, std::initializer_list<const char*> lines) {
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  for (const char* line : lines) CHECK_THAT(outcome.out, ContainsSubstring(line));
}

}  // namespace

TEST_CASE("the original's flags have the original's defaults") {
  check_config(launch(TinyRun(64), "--dry-run"),
               {"name: swav\n", "crops: [{size: 224, count: 2, scale: [0.14, 1]}]\n", "lr: 4.8\n",
                "final_lr: 0\n", "warmup: 10 epochs\n", "length: 100 epochs\n", "batch_size: 64\n",
                "freeze_prototypes: 313 steps\n", "prototypes: 3000\n", "milestones: 25 epochs\n"});
}

TEST_CASE("a published launch line translates, with its batch size counted for each rank") {
  check_config(
      launch(TinyRun(),
             "--nmb_crops 2 6 --size_crops 224 96 --min_scale_crops 0.14 0.05 --max_scale_crops 1. "
             "0.14 "
             "--crops_for_assign 0 1 --batch_size 4 --use_fp16 false --sync_bn apex "
             "--syncbn_process_group_size 2 "
             "--wd 0.000001 --start_warmup 0.3 --dist_url tcp://127.0.0.1:40000 --local_rank=0 "
             "--world_size -1 "
             "--nmb_prototypes 30 checkpoint.keep=7 --nproc 4 --dry-run"),
      {"[{size: 224, count: 2, scale: [0.14, 1]}, {size: 96, count: 6, scale: [0.05, 0.14]}]",
       "batch_size: 16\n", "batch_norm_images: 8\n", "precision: fp32\n", "start_lr: 0.3\n",
       "prototypes: 30\n", "keep: 7\n"});
}

TEST_CASE("the flag --method, or several --nmb_prototypes, choose DeepCluster-v2") {
  const TinyRun tiny;
  check_config(
      launch(tiny,
             "--batch_size 4 --nmb_prototypes 5 6 --freeze_prototypes_niters 300000 --dry-run"),
      {"name: deepcluster_v2\n", "prototypes: [5, 6]\n"});
  check_config(launch(tiny, "--batch_size 4 --nmb_prototypes 5 --method deepcluster_v2 --dry-run"),
               {"name: deepcluster_v2\n", "prototypes: [5]\n"});
}

TEST_CASE("a mistake in the original's flags is named by its flag") {
  const auto [flags, message] = GENERATE(table<std::string, std::string>({
      {"--epsilon 0", "--epsilon: method.epsilon must be"},
      {"--nmb_crops 2 6", "one value for each group of crops"},
      {"--batch_size many", "--batch_size must be an integer"},
      {"run.yaml", "either a config file or"},
  }));
  const Outcome outcome = launch(TinyRun(), flags);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
}

TEST_CASE("the address in --dist_url reaches the ranks that --nnodes starts") {
  const launch::Socket unanswered = launch::Socket::reserve_port();
  const std::string port = std::to_string(unanswered.port());
  const Outcome outcome = launch(TinyRun(),
                                 "--nnodes 2 --node-rank 1 distributed.timeout=1second "
                                 "--dist_url tcp://127.0.0.1:" +
                                     port);
  CHECK_THAT(outcome.err, ContainsSubstring("127.0.0.1") && ContainsSubstring(port));
}

TEST_CASE("the original's flags train") {
  const TinyRun tiny;
  const Outcome outcome =
      launch(tiny,
             "--size_crops 16 --arch resnet10 --epochs 1 --warmup_epochs 0 --batch_size 6 "
             "--nmb_prototypes 5 --hidden_mlp 8 --workers 1 model.width=4 device=cpu --nproc 2");
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(column(tiny / "run", "step") == std::vector<double>{4});
}

}  // namespace swav::test
