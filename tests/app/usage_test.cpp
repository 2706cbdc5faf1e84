#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_predicate.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/layers.h"
#include "launch/cpus.h"
#include "tests/support/tiny_run.h"
#include "train/settings.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("the help and the version say what a user needs") {
  const Outcome help = run(swav_train({"--help"}));
  CHECK(help.status == 0);
  CHECK_THAT(help.out, ContainsSubstring("--dry-run") && ContainsSubstring("Exit status"));
  CHECK_THAT(run(swav_train({"--version"})).out,
             ContainsSubstring("LibTorch 2.") && ContainsSubstring("OpenCV 4."));
  CHECK(run(swav_train({})).status == 2);
  CHECK_THAT(run(swav_train({"exprot"})).err, ContainsSubstring("did you mean export?"));
}

TEST_CASE("no library is loaded from the working directory") {
  const Scratch scratch;
  for (const char* name : {"libc.so.6", "libstdc++.so.6", "libc10.so", "libtorch_cpu.so",
                           "libtorch_cuda.so", "libcuda.so.1", "libswav-cuda.so"}) {
    scratch.write(name, "not a library");
  }
  // The loader names each file that it tries.
  const Outcome outcome =
      run(Arguments{"env", "-C", scratch.path(), "LD_DEBUG=libs"} + swav_train({"--version"}));
  CHECK(outcome.status == 0);
  CHECK(occurrences(outcome.err, "trying file=/") > 0);
  CHECK(occurrences(outcome.err, "trying file=/") == occurrences(outcome.err, "trying file="));
}

TEST_CASE("idle compute threads sleep soon on a busy machine, unless the user says otherwise") {
  const std::jthread neighbour([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::this_thread::yield();
  });
  // OpenMP prints the settings in force: LLVM's has a time, and GNU's a count.
  const auto settings = [](const Arguments& chosen) {
    return run(Arguments{"env", "-u", "OMP_WAIT_POLICY", "-u", "KMP_BLOCKTIME", "-u",
                         "GOMP_SPINCOUNT", "OMP_DISPLAY_ENV=verbose"} +
               chosen + swav_train({"--version"}))
        .err;
  };
  const auto is_short = Catch::Matchers::Predicate<std::string>([](const std::string& said) {
    return occurrences(said, "KMP_BLOCKTIME='5us") + occurrences(said, "SPINCOUNT = '200'") > 0;
  });
  CHECK_THAT(settings({}), is_short);
  CHECK_THAT(settings({"OMP_WAIT_POLICY=active"}), !is_short);
}

TEST_CASE("OpenMP's binding takes no CPU from a run") {
  if (launch::usable_cpus() < 2) SKIP("there is one CPU");
  const TinyRun tiny;
  const Arguments chosen = {"train.threads=auto", "train.length=1step", "device=cpu"};
  const Outcome bound = run(Arguments{"env", "OMP_PROC_BIND=true"} + tiny.command("run", chosen));
  CHECK(bound.status == 0);
  CHECK_THAT(bound.err, ContainsSubstring(" threads, "));
}

TEST_CASE("a mistake exits 2 before any work, with its place and remedy") {
  const auto [arguments, message] = GENERATE(table<Arguments, std::string>({
      {{"optim.learning_rate=1"}, "unknown key optim.learning_rate (optim has"},
      {{"model.arch=resnet51"}, "did you mean resnet50?"},
      {{"train.length=5"}, "with its unit"},
      {{"method.assign_crops=[0, 4]"}, "different crops from 0 to 3"},
      {{"augment.crops=[{size: 8}]"}, "tiny.yaml:9: method.name compares crops"},
      {{"model.batch_norm_images=5"}, "must divide train.batch_size"},
      {{"model={norm: group, norm_groups: 3}"}, "must divide the first stage's 4 channels"},
      {{"schedule.name=step"}, "needs schedule.milestones"},
      {{"monitor.knn.train=x"}, "monitor.knn.test is required"},
      {{"train.batch_size=51"}, "argument `train.batch_size=51`: train.batch_size"},
      {{"optim.lr_multipliers.layer5=2"}, "starts no learned parameter"},
      {{"data.path=/no/such/folder"}, "/no/such/folder"},
      {{"--nproc", "5"}, "train.batch_size"},
      {{"--nonsense"}, "--nonsense"},
  }));
  const TinyRun tiny;
  const Outcome outcome = tiny.attempt("run", arguments);
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK(!fs::exists(tiny / "run"));
}

TEST_CASE("eval says where its images go") {
  const Outcome outcome = run(swav_train({"eval", "model.safetensors", "photos"}));
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, ContainsSubstring("write --test photos"));
}

TEST_CASE("without a GPU, device=cuda and an allocation with GPUs are refused") {
  const TinyRun tiny;
  const Outcome asked = run(tiny.command("run", {"device=cuda"}), {"CUDA_VISIBLE_DEVICES="});
  CHECK(asked.status == 2);
  CHECK_THAT(asked.err, ContainsSubstring("no GPU is usable"));
  const Outcome allocated =
      run(tiny.command("run", {"device=auto"}),
          {"CUDA_VISIBLE_DEVICES=", "SLURM_JOB_ID=1", "SLURM_GPUS_ON_NODE=8"});
  CHECK(allocated.status == 2);
  CHECK_THAT(allocated.err, ContainsSubstring("this allocation has GPUs"));
  CHECK_THAT(run(tiny.command("run", {"device=auto"}), {"CUDA_VISIBLE_DEVICES="}).err,
             ContainsSubstring("on cpu in fp32"));
}

TEST_CASE("a dry run prints a config that reads back, with what follows from it") {
  const TinyRun tiny;
  const Outcome outcome = tiny.attempt("run", {"method={queue_length: 35, queue_start: 9 epochs}",
                                               "train.micro_batch=2", "--dry-run", "--nproc", "3"});
  REQUIRE(outcome.status == 0);
  for (const char* fact : {"# images: 50\n", "# steps: 10, at 4 an epoch",
                           "# parameters: ", "# queue: 24 images", "# batch norm sees: 6 images"}) {
    CHECK_THAT(outcome.out, ContainsSubstring(fact));
  }
  CHECK_THAT(outcome.err,
             ContainsSubstring("queue_start is 9 epochs, longer than the run's 10 steps"));
  CHECK(!fs::exists(tiny / "run"));
  const fs::path resolved = tiny.scratch().write("resolved.yaml", outcome.out);
  CHECK(run(swav_train({resolved, "--dry-run", "--nproc", "3"})).out == outcome.out);
}

TEST_CASE("every recipe loads") {
  int recipes = 0;
  for (const fs::path& file : fs::recursive_directory_iterator(source_dir() / "configs")) {
    if (file.extension() != ".yaml") continue;
    config::Node node = config::load_file(file);
    config::apply_overrides(node, {"data.path=images"});
    CHECK_NOTHROW(train::read_settings(node));
    ++recipes;
  }
  CHECK(recipes > 15);
}

TEST_CASE("a recipe is found by name, as the config or as a base") {
  const TinyRun tiny;
  const fs::path own = tiny.scratch().write("own.yaml", "base: demo\nseed: 5\n");
  for (const std::string& config : {std::string("demo"), own.string()}) {
    const Outcome outcome = run(swav_train(
        {config, "data.path=" + tiny.images().string(), "train.batch_size=10", "--dry-run"}));
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.out, ContainsSubstring("arch: resnet10"));
  }
  CHECK_THAT(run(swav_train({"recipes"})).out, ContainsSubstring("\ncifar10/swav\n"));
  CHECK_THAT(run(swav_train({"cifar10/sawv"})).err, ContainsSubstring("did you mean cifar10/swav"));
}

TEST_CASE("the config reference is current") {
  INFO("swav-train options --markdown > docs/reference/config.md");
  CHECK(run(swav_train({"options", "--markdown"})).out ==
        read_file(source_dir() / "docs/reference/config.md"));
}

TEST_CASE("the command reference is current") {
  INFO("swav-train options --commands > docs/reference/cli.md");
  CHECK(run(swav_train({"options", "--commands"})).out ==
        read_file(source_dir() / "docs/reference/cli.md"));
}

TEST_CASE("the original scripts' flags have a help page of their own") {
  CHECK_THAT(run(swav_train({"--help"})).out,
             ContainsSubstring("--help-original") && !ContainsSubstring("--nmb_crops"));
  const Outcome listed = run(swav_train({"--help-original"}));
  CHECK(listed.status == 0);
  CHECK_THAT(listed.out, ContainsSubstring("--base_lr") && ContainsSubstring("4.8"));
}

TEST_CASE("each benchmark ends with a rate") {
  const TinyRun tiny;
  for (const std::string part : {"loader", "step"}) {
    const Outcome outcome =
        run(swav_train({"bench", part, source_dir() / "tests/fixtures/tiny.yaml",
                        "data.path=" + tiny.images().string(), "--seconds", "0"}));
    CHECK(outcome.status == 0);
    CHECK(outcome.out.starts_with("{\"images_per_second\":"));
  }
}

}  // namespace swav::test
