// A backbone, a method and a task that are each one file take part in everything.

#include <numeric>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/checkpoint.h"
#include "formats/safetensors.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string toy_train(const Arguments& arguments) {
  const Outcome outcome = run(Arguments{binary_dir() / "toy-train"} + arguments);
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

fs::path train_toy(const TinyRun& tiny, const std::string& output, const Arguments& keys) {
  const Arguments command = tiny.command(output, keys);
  toy_train({command.begin() + 1, command.end()});
  return tiny / output;
}

Arguments counting_keys(const TinyRun& tiny) {
  return TinyTask(tiny, "multilabel").arguments + Arguments{"method.head=counts"};
}

}  // namespace

TEST_CASE("each toy learns, resumes exactly and is exported") {
  const std::string toy = GENERATE("backbone", "method", "task");
  CAPTURE(toy);
  const TinyRun tiny;
  Arguments keys = {"model={arch: toynet, toy_width: 6}", "method={name: supervised}"};
  if (toy == "method") keys = {"method.name=mean_teacher"};
  if (toy == "task") keys = counting_keys(tiny);
  keys = keys + Arguments{"train.length=40steps", "checkpoint={every: 15 steps, keep: 9}"};

  const fs::path unbroken = train_toy(tiny, "unbroken", keys);
  const std::vector<double> losses = column(unbroken, "loss");
  CHECK(std::reduce(losses.end() - 8, losses.end()) <
        std::reduce(losses.begin(), losses.begin() + 8));

  fs::copy(unbroken, tiny / "resumed", fs::copy_options::recursive);
  for (const int64_t step : {30, 40})
    REQUIRE(fs::remove(checkpoint::checkpoint_path(tiny / "resumed", step)));
  CHECK(largest_difference(final_state(train_toy(tiny, "resumed", keys)), final_state(unbroken)) ==
        0);

  for (const char* name : {"model.safetensors", "model.onnx"})
    toy_train({"export", unbroken, "-o", tiny / name});
  toy_train({"embed", unbroken, tiny.test_images(), "-o", tiny / "run"});
  toy_train({"embed", tiny / "model.safetensors", tiny.test_images(), "-o", tiny / "export"});
  for (const char* name : {"features.npy", "images.csv"})
    CHECK(read_file(tiny / "run" / name) == read_file(tiny / "export" / name));
}

TEST_CASE("the network that stands for a model is the one that is scored and exported") {
  const TinyRun tiny;
  const fs::path folder =
      train_toy(tiny, "run", {"method.name=mean_teacher", tiny.knn("10 steps")});
  const fs::path last = checkpoint::checkpoint_path(folder, 10);
  toy_train({"export", last, "-o", tiny / "model.safetensors"});
  const at::Tensor exported =
      formats::SafetensorsFile(tiny / "model.safetensors").read("conv1.weight");
  CHECK(exported.equal(final_state(folder).at("average.conv1.weight")));
  CHECK_FALSE(exported.equal(final_state(folder).at("conv1.weight")));
  const std::string scores =
      toy_train({"eval", last, "--train", tiny.images(), "--test", tiny.test_images(), "--json"});
  CHECK(std::abs(json_number(scores, "knn_top1") - column(folder, "knn_top1").back()) < 1e-3);
}

TEST_CASE("init, predict and eval take the toy task on the toy backbone") {
  const TinyRun tiny;
  const Arguments table = TinyTask(tiny, "multilabel").test;
  toy_train({"init", tiny / "train.csv", "--task", "counting", "--labelled", table[1], "-o",
             tiny / "toy.yaml", "model.arch=toynet", "train.length=3steps",
             "output=" + (tiny / "run").string()});
  toy_train({tiny / "toy.yaml"});
  const std::string scores = toy_train(Arguments{"eval", tiny / "run", "--json"} + table);
  CHECK(std::abs(json_number(scores, "miscount") - column(tiny / "run", "val_miscount").back()) <
        1e-3);
  toy_train({"predict", tiny / "run", tiny.test_images(), "-o", tiny / "out"});
  CHECK_THAT(read_file(tiny / "out/predictions.csv"), ContainsSubstring("path,a,b\n"));
}

}  // namespace swav::test
