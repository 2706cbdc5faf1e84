// What every registered method must do. A new one is tested as soon as it has a name.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "checkpoint/format.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

std::string each_method() { return GENERATE(from_range(method_variants())); }

// Small steps, so that no ReLU flips on a rounding error and sends the two runs apart.
const Arguments steady = {"optim.lr=0.02", "train.length=6steps"};

}  // namespace

TEST_CASE("each method learns") {
  const std::string method = each_method();
  const TinyRun tiny(800);
  const Arguments common = {
      "augment={crops: [{size: 24, count: 2, scale: [0.6, 1]}], blur: 0, jitter_strength: 0.5}",
      "model={width: 8, hidden_dim: 64, feature_dim: 32, stem: small_pool}",
      "train={batch_size: 50, length: 20 epochs, log_every: 2 epochs}", "optim.lr=2",
      tiny.knn("20 epochs")};
  Arguments arguments = tiny_method(method) + common;
  if (method == "distill") {
    const fs::path teacher = tiny.train("teacher", tiny_method("supervised") + common);
    arguments.insert(arguments.end(),
                     {"method.teacher=" + teacher.string(), "method.teacher_size=24"});
  }
  // Eight shapes need more clusters than the other tests have.
  if (method == "swav") arguments.emplace_back("method={prototypes: 16, queue_length: 0}");
  if (method == "deepcluster_v2") arguments.emplace_back("method.prototypes=[24, 16]");
  const fs::path run = tiny.train("run", arguments);
  const std::vector<double> losses = column(run, "loss");
  const std::vector<double> scores = column(run, "knn_top1");
  CAPTURE(method, losses, scores);
  CHECK(losses.back() < losses.front());
  CHECK(scores.back() > scores.front() + 10);
}

TEST_CASE("each method resumes exactly, from the middle of an epoch and from its end") {
  const std::string method = each_method();
  const TinyRun tiny;
  const Arguments arguments =
      tiny_method(method) + Arguments{"checkpoint={every: 1 step, keep: 99}",
                                      "train.log_every=3steps", tiny.knn("4 steps")};
  const fs::path whole = tiny.train("whole", arguments);
  fs::copy(whole, tiny / "resumed", fs::copy_options::recursive);
  for (const int64_t step : {8, 5}) {
    for (int64_t later = step + 1; later <= 10; ++later)
      fs::remove(checkpoint::checkpoint_path(tiny / "resumed", later));
    const fs::path resumed = tiny.train("resumed", arguments + Arguments{"data.workers=3"});
    CAPTURE(method, step);
    CHECK(largest_difference(final_state(resumed), final_state(whole)) == 0);
    for (const char* field : {"step", "loss", "knn_top1"})
      CHECK(column(resumed, field) == column(whole, field));
  }
}

TEST_CASE("each method agrees on one, two and three ranks") {
  const std::string method = each_method();
  const TinyRun tiny;
  const Arguments arguments = tiny_method(method) + steady + Arguments{tiny.knn("6 steps")};
  const fs::path one = tiny.train("1", arguments);
  for (const std::string ranks : {"2", "3"}) {
    const fs::path several = tiny.train(ranks, arguments + Arguments{"--nproc", ranks});
    CAPTURE(method, ranks);
    CHECK(largest_difference(column(several, "loss"), column(one, "loss")) < 1e-3);
    CHECK(largest_difference(final_state(several), final_state(one)) < 1e-2);
    CHECK(column(several, "knn_top1").at(0) == column(one, "knn_top1").at(0));
  }
}

TEST_CASE("each method saved on two ranks resumes on three") {
  const std::string method = each_method();
  const TinyRun tiny;
  const Arguments arguments = tiny_method(method) + steady + Arguments{"checkpoint.every=3steps"};
  const fs::path run = tiny.train("run", arguments + Arguments{"--nproc", "2"});
  const std::vector<double> losses = column(run, "loss");
  const formats::Tensors state = final_state(run);
  fs::remove(checkpoint::checkpoint_path(run, 6));
  tiny.train("run", arguments + Arguments{"--nproc", "3"});
  CAPTURE(method);
  CHECK(largest_difference(column(run, "loss"), losses) < 1e-3);
  CHECK(largest_difference(final_state(run), state) < 1e-2);
}

TEST_CASE("each method's micro-batches give the unsplit result under GroupNorm") {
  const std::string method = each_method();
  const TinyRun tiny;
  const Arguments arguments =
      tiny_method(method) + steady + Arguments{"model={norm: group, norm_groups: 2}"};
  const fs::path whole = tiny.train("whole", arguments);
  const fs::path split =
      tiny.train("split", arguments + Arguments{"train.micro_batch=4", "--nproc", "2"});
  CAPTURE(method);
  CHECK(largest_difference(column(split, "loss"), column(whole, "loss")) < 1e-3);
  CHECK(largest_difference(final_state(split), final_state(whole)) < 1e-2);
}

}  // namespace swav::test
