// Training with labels, as a user runs it.

#include <algorithm>
#include <sstream>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/checkpoint.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

const Arguments supervised = tiny_method("supervised");

int64_t best_step(const fs::path& run) {
  return checkpoint::Checkpoint::open(checkpoint::best_path(run)).info().step;
}

// Rows of an images.csv whose class is the name of the image's folder.
int right_predictions(const fs::path& table) {
  std::istringstream text(read_file(table));
  std::string line;
  std::getline(text, line);
  REQUIRE(line == "path,class,probability");
  int right = 0;
  while (std::getline(text, line)) {
    const fs::path image = line.substr(0, line.find(','));
    right += line.starts_with(image.string() + ',' + image.parent_path().filename().string() + ',');
  }
  return right;
}

}  // namespace

TEST_CASE("validation counts each image once, every epoch and at the end, on any number of ranks") {
  const std::string method = GENERATE("supervised", "arcface");
  const TinyRun tiny;
  const Arguments arguments =
      tiny_method(method) + tiny.validation() +
      Arguments{"optim.lr=0.02", "train={length: 6 steps, micro_batch: 1}", "model.norm=group"};
  tiny.scratch().write(*fs::directory_iterator(tiny.test_images()) / fs::path("cut.png"),
                       "\x89PNG");
  const fs::path one = tiny.train("1", arguments);
  const fs::path three = tiny.train("3", arguments + Arguments{"--nproc", "3"});
  CAPTURE(method);
  CHECK(column(three, "val_images") == std::vector<double>{24, 24});
  for (const char* field :
       {"val_loss", "val_top1", "val_top5", "val_pair_accuracy", "val_pair_tar"})
    CHECK(largest_difference(column(three, field), column(one, field)) < 1e-3);
  CHECK_THAT(read_file(one / "train.log"), ContainsSubstring("cut.png"));
}

TEST_CASE("the best checkpoint is kept, and eval and embed repeat its scores") {
  const std::string method = GENERATE("supervised", "arcface");
  const TinyRun tiny(200);
  const fs::path folder = tiny.train(
      "run", tiny_method(method) + tiny.validation() +
                 Arguments{"method={keep_best: val_loss, validate_every: 1 step}", "optim.lr=20",
                           "schedule.name=constant", "train.length=9steps", "checkpoint.keep=1"});
  const std::vector<double> losses = column(folder, "val_loss");
  const auto best = std::ranges::min_element(losses) - losses.begin();
  CAPTURE(method, losses);
  CHECK(best_step(folder) == best + 1);
  CHECK(checkpoint::saved_steps(folder) == std::vector<int64_t>{9});

  const fs::path weights = tiny / "best.safetensors";
  REQUIRE(run(swav_train({"export", checkpoint::best_path(folder), "-o", weights, "--with-head"}))
              .status == 0);
  const Outcome scored =
      run(swav_train({"eval", weights, "--test", tiny.test_images(), "--pairs", tiny / "pairs.csv",
                      "--false-accept-rate", "0.1", "--json", "--nproc", "2"}));
  CAPTURE(scored.err);
  for (const auto& [printed, logged] : {std::pair("classifier_loss", "val_loss"),
                                        {"classifier_top1", "val_top1"},
                                        {"classifier_top5", "val_top5"},
                                        {"pair_accuracy", "val_pair_accuracy"},
                                        {"pair_tar", "val_pair_tar"}}) {
    CHECK(std::abs(json_number(scored.out, printed) - column(folder, logged).at(best)) < 1e-3);
  }
  REQUIRE(run(swav_train({"embed", weights, tiny.test_images(), "-o", tiny / "out"})).status == 0);
  CHECK(2 * right_predictions(tiny / "out/images.csv") == column(folder, "val_top1").at(best));
}

TEST_CASE("a resume remembers the best score, and of equal scores keeps the later") {
  const TinyRun tiny;
  const Arguments still = supervised + tiny.validation() +
                          Arguments{"optim={lr: 0, larc: null}", "schedule.name=constant",
                                    "model.norm=group", "method.keep_best=val_loss"};
  const fs::path folder = tiny.train("run", still + Arguments{"train.length=2steps"});
  tiny.train("run", still + Arguments{"train.length=4steps"});
  CHECK(best_step(folder) == 4);

  const Arguments harmful = still + Arguments{"optim.lr=50", "--force-resume"};
  tiny.train("run", harmful + Arguments{"train.length=8steps"});
  CHECK(best_step(folder) == 4);
  tiny.train("run", harmful + Arguments{"train.length=9steps", "method.pairs=null"});
  CHECK(best_step(folder) == 4);
  // With fewer than five classes, every checkpoint has a perfect top-5 accuracy.
  tiny.train("run", harmful + Arguments{"train.length=12steps", "method.keep_best=val_top5"});
  CHECK(best_step(folder) == 12);
}

TEST_CASE("a resume from before the best checkpoint does not replace it with a worse one") {
  const TinyRun tiny;
  const Arguments arguments =
      supervised + tiny.validation() +
      Arguments{"method={keep_best: val_loss, validate_every: 6 steps}", "train.length=6steps",
                "checkpoint.every=3steps", "model.norm=group"};
  const fs::path folder = tiny.train("run", arguments);
  const double loss = column(folder, "val_loss").at(0);
  const formats::Tensors best = best_state(folder);
  fs::remove(checkpoint::checkpoint_path(folder, 6));
  tiny.train("run", arguments + Arguments{"optim={lr: 50, larc: null}", "--force-resume"});
  REQUIRE(column(folder, "val_loss").at(0) > loss);
  CHECK(largest_difference(best_state(folder), best) == 0);
}

TEST_CASE("a frozen backbone keeps its weights and statistics while the classifier learns") {
  const TinyRun tiny;
  const fs::path pretrained = tiny.train("pretrained");
  const fs::path probe =
      tiny.train("probe", supervised + Arguments{"model.init=" + pretrained.string(),
                                                 "model.freeze_backbone=true",
                                                 "train={length: 10 epochs, log_every: 5 epochs}",
                                                 "optim={larc: null, lr: 0.1}", "--nproc", "2"});
  const formats::Tensors before = final_state(pretrained);
  const formats::Tensors after = final_state(probe);
  for (const char* name : {"conv1.weight", "bn1.running_mean", "layer4.0.bn2.weight"})
    CHECK(max_error(after.at(name), before.at(name)) == 0);
  CHECK(column(probe, "loss").at(1) < column(probe, "loss").at(0));

  const Outcome pooled = tiny.attempt(
      "pooled", {"model.init=" + pretrained.string(), "model.stem=small_pool", "--dry-run"});
  CHECK_THAT(pooled.err, ContainsSubstring("is small_pool, but model.init was trained with small"));
}

TEST_CASE("model.init takes a head only of the same classes, on any number of ranks") {
  const TinyRun tiny;
  const fs::path first = tiny.train("first", tiny_method("arcface"));
  const Arguments again =
      tiny_method("arcface") +
      Arguments{"model.init=" + first.string(), "train.length=1step", "optim.lr=0", "--nproc", "3"};
  const auto distance = [&](const std::string& output) {
    return max_error(final_state(tiny.train(output, again)).at("class_centres.weight"),
                     final_state(first).at("class_centres.weight"));
  };
  CHECK(distance("same") == 0);
  fs::rename(*fs::directory_iterator(tiny.images()), tiny.images() / "another");
  CHECK(distance("other") > 1e-5);
  const Arguments branch = {"--branch-from", first, "train.length=11steps"};
  CHECK_THAT(tiny.attempt("branch", tiny_method("arcface") + branch).err,
             ContainsSubstring("trained on other classes"));
}

TEST_CASE("labels that cannot work are refused before step 1") {
  const TinyRun tiny;
  const auto refusal = [&](const Arguments& extra) {
    const Outcome outcome = tiny.attempt("run", supervised + extra);
    CHECK(outcome.status == 2);
    CHECK(!fs::exists(tiny / "run"));
    return outcome.err;
  };
  const fs::path renamed = *fs::directory_iterator(tiny.test_images());
  fs::rename(renamed, tiny.test_images() / "zebra");
  CHECK_THAT(refusal({"method.validation=" + tiny.test_images().string()}),
             ContainsSubstring("method.validation") && ContainsSubstring("zebra") &&
                 ContainsSubstring(renamed.filename()));
  CHECK_THAT(refusal({"data.path=" + (tiny.test_images() / "zebra").string()}),
             ContainsSubstring("class folders"));
  const fs::path list =
      tiny.scratch().write("list.csv", "absent.png," + renamed.filename().string());
  CHECK_THAT(refusal({"method.validation=" + list.string()}), ContainsSubstring("check its paths"));
  CHECK_THAT(refusal({"method={head: arcface, m1: 2}"}), ContainsSubstring("180 degrees"));
  CHECK_THAT(refusal({"method.m2=0.5"}), ContainsSubstring("needs a margin head"));
  CHECK_THAT(refusal({"method.keep_best=val_pair_tar"}), ContainsSubstring("needs method.pairs"));
  CHECK_THAT(refusal({"method.label_share=0.01"}), ContainsSubstring("train.batch_size"));
}

}  // namespace swav::test
