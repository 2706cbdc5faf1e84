// What every task inherits, as a user runs it, and the published worked values.
#include <ATen/ops/tensor.h>
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "tasks/classification/word_vectors.h"
#include "tasks/detection/default_boxes.h"
#include "tests/support/tiny_tasks.h"

namespace swav::test {

TEST_CASE("a task resumes exactly, and eval and predict take its best weights once exported") {
  const std::string name = GENERATE(from_range(task_variants()));
  CAPTURE(name);
  const TinyRun tiny;
  const TinyTask task(tiny, name);
  const Arguments arguments =
      task.arguments + Arguments{"train.length=5steps", "checkpoint.every=3steps",
                                 "method.validate_every=5steps", "monitor.report=true"};
  const fs::path folder = tiny.train("run", arguments);
  const formats::Tensors unbroken = final_state(folder);
  fs::remove(checkpoint::checkpoint_path(folder, 5));
  CHECK(largest_difference(final_state(tiny.train("run", arguments)), unbroken) == 0);
  CHECK(occurrences(read_file(folder / "report.html"), "<h2>Predictions") ==
        (name == "words" ? 0 : 1));

  const fs::path weights = tiny / "best.safetensors";
  REQUIRE(run(swav_train({"export", checkpoint::best_path(folder), "-o", weights, "--with-head"}))
              .status == 0);
  const Outcome scored =
      run(swav_train(Arguments{"eval", weights, "--json", "--nproc", "2"} + task.test));
  CAPTURE(scored.err);
  CHECK(json_number(scored.out, (name == "words" ? "classifier_" : "") + task.metric) ==
        Catch::Approx(column(folder, "val_" + task.metric).at(0)).margin(0.01));
  REQUIRE(run(swav_train({"predict", weights, task.test[1], "-o", tiny / "out", "--nproc", "2"}))
              .status == 0);
  CHECK(occurrences(read_file(tiny / "out/predictions.csv"), "\n") == 25);
  CHECK(fs::exists(tiny / "out/detections.json") == (task.metric == "map50"));
  CHECK(fs::exists(tiny / "out/masks") == (task.metric == "miou"));
}

TEST_CASE("a task's losses are the same on any number of ranks and micro-batches") {
  const std::string name = GENERATE(from_range(task_variants()));
  CAPTURE(name);
  const TinyRun tiny;
  const Arguments arguments =
      TinyTask(tiny, name).arguments + Arguments{"train.length=3steps", "model.norm=group"};
  const std::vector<double> losses = column(tiny.train("one", arguments), "loss");
  CHECK(largest_difference(
            column(tiny.train("three", arguments + Arguments{"--nproc", "3"}), "loss"), losses) <
        1e-3);
  CHECK(largest_difference(
            column(tiny.train("split", arguments + Arguments{"train.micro_batch=5"}), "loss"),
            losses) < 1e-3);
}

TEST_CASE("a loss that is a mean over images adds up over micro-batches, on any number of ranks") {
  const std::string name = GENERATE("deeplab", "ssd", "distill");
  const std::string frozen = GENERATE("0steps", "2steps");
  CAPTURE(name, frozen);
  const TinyRun tiny;
  Arguments arguments = name == "distill" ? tiny_method(name) + Arguments{"method.patch_weight=1"}
                                          : TinyTask(tiny, name).arguments;
  if (name == "ssd") arguments.emplace_back("method.extra_norm=false");
  arguments = arguments +
              Arguments{"train.length=3steps", "model.norm=group", "model.head_warmup=" + frozen};
  const fs::path whole = tiny.train("whole", arguments);
  const fs::path split =
      tiny.train("split", arguments + Arguments{"train.micro_batch=4", "--nproc", "2"});
  CHECK(largest_difference(column(split, "loss"), column(whole, "loss")) < 1e-4);
}

TEST_CASE("held-out images never take the masks of their namesakes in training") {
  const TinyRun tiny;
  const Outcome outcome = tiny.attempt(
      "run", TinyTask(tiny, "light").arguments + Arguments{"method.validation_targets=null"});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, Catch::Matchers::ContainsSubstring("found no masks or polygons beside"));
}

TEST_CASE("debug.anomalies names the operation that made the first NaN") {
  const TinyRun tiny;
  const Arguments arguments = TinyTask(tiny, "regression").arguments +
                              Arguments{"debug.anomalies=true", "train.length=4steps"};
  tiny.train("sound", arguments);
  const Outcome outcome =
      tiny.attempt("wild", arguments + Arguments{"augment.std=[1e-38, 1e-38, 1e-38]"});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, Catch::Matchers::ContainsSubstring("first NaN"));
}

TEST_CASE("SSD300 has its 8,732 default boxes") {
  const tasks::DefaultBoxes boxes({{38, 8 / 300.0, 0.07, 0.15, 2},
                                   {19, 16 / 300.0, 0.15, 0.33, 3},
                                   {10, 32 / 300.0, 0.33, 0.51, 3},
                                   {5, 64 / 300.0, 0.51, 0.69, 3},
                                   {3, 100 / 300.0, 0.69, 0.87, 2},
                                   {1, 1, 0.87, 1.05, 2}});
  double middles = 0;
  double widths = 0;
  for (const auto& [x, y, width, height] : boxes.middles()) {
    middles += x;
    widths += width;
  }
  CHECK(boxes.size() == 8732);
  CHECK(middles == Catch::Approx(4443.1467).margin(1e-3));
  CHECK(widths == Catch::Approx(1171.9677).margin(1e-3));
}

TEST_CASE("centred kernel alignment has its worked value") {
  const at::Tensor features = at::tensor({0., 1., 2., 4., 8.}).view({5, 1});
  const at::Tensor labels = at::tensor({1., 0., 1., 0., 1., 0., 0., 1., 0., 1.}).view({5, 2});
  CHECK(tasks::alignment(features, labels).item<double>() == Catch::Approx(0.900539).margin(1e-6));
}

}  // namespace swav::test
