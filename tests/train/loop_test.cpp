#include <cmath>
#include <csignal>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "dataset/image_set.h"
#include "tests/support/tiny_run.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("lines hold the mean loss since the last, and kNN comes first, periodically and last") {
  const TinyRun tiny;
  const std::vector<double> each = column(tiny.train("each"), "loss");
  const fs::path run = tiny.train("run", {"train.log_every=1epoch", tiny.knn("6 steps")});
  CHECK(column(run, "step") == std::vector<double>{0, 4, 6, 8, 10, 10});
  CHECK(column(run, "epoch") == std::vector<double>{1, 2, 2.5});
  CHECK(std::abs(column(run, "loss").at(2) - (each[8] + each[9]) / 2) < 1e-12);
  CHECK(column(run, "knn_top1").size() == 3);
  CHECK(column(run, "images_per_second").at(0) > 0);
  CHECK_THAT(read_file(run / "train.log"), ContainsSubstring("step 10/10"));

  // Monitoring changes no weight.
  formats::Tensors monitored = final_state(run);
  CHECK(std::erase_if(monitored, [](auto& named) { return named.first.starts_with("best."); }) ==
        3);
  monitored.at("progress.metrics_lines").fill_(10);
  const formats::Tensors plain = final_state(tiny / "each");
  monitored.at("health.alarms") = plain.at("health.alarms");  // It follows the lines.
  CHECK(largest_difference(monitored, plain) == 0);
}

TEST_CASE("a signal saves and exits 75, and the same command finishes the unbroken run") {
  const auto [number, ranks] = GENERATE(
      table<int, std::string>({{SIGUSR1, "1"}, {SIGINT, "1"}, {SIGHUP, "1"}, {SIGTERM, "2"}}));
  const TinyRun tiny;
  const Arguments arguments = {"train.length=80steps", tiny.knn("2 steps"), "--nproc", ranks};
  Process job(tiny.command("run", arguments));
  REQUIRE(eventually([&] { return job.err().find("step 2/") != std::string::npos; }));
  job.signal(number);
  const Outcome stopped = job.wait();
  CAPTURE(stopped.err);
  REQUIRE(stopped.status == 75);
  REQUIRE(checkpoint::saved_steps(tiny / "run").size() == 1);

  const fs::path run = tiny.train("run", arguments);
  const fs::path whole = tiny.train("whole", arguments);
  CHECK(column(run, "step") == column(whole, "step"));
  CHECK(largest_difference(final_state(run), final_state(whole)) == 0);
}

TEST_CASE("a run that starts small has smaller crops until their step, and resumes exactly") {
  const TinyRun tiny;
  const Arguments arguments = {"augment.start_small={factor: 0.5, until: 6 steps}",
                               "checkpoint={every: 4 steps, milestones: 6 steps}"};
  const fs::path grown = tiny.train("grown", arguments);
  const std::vector<double> losses = column(grown, "loss");
  const std::vector<double> small =
      column(tiny.train("small", {"augment.crops.0.size=8", "augment.crops.1.size=4"}), "loss");
  CHECK(std::ranges::mismatch(losses, small).in1 - losses.begin() == 6);
  const fs::path full =
      tiny.train("full", {"--branch-from", checkpoint::checkpoint_path(grown, 6)});
  CHECK(column(full, "loss") == std::vector(losses.begin() + 6, losses.end()));

  for (const int64_t step : {6, 8, 10}) fs::remove(checkpoint::checkpoint_path(grown, step));
  CHECK(column(tiny.train("grown", arguments), "loss") == losses);
}

TEST_CASE("a run with Muon resumes exactly, and is the same on two ranks") {
  const TinyRun tiny;
  const Arguments arguments = {"optim={name: muon, lr: 0.02}", "checkpoint.every=5steps"};
  const fs::path one = tiny.train("one", arguments);
  const formats::Tensors unbroken = final_state(one);
  fs::remove(checkpoint::checkpoint_path(one, 10));
  CHECK(largest_difference(final_state(tiny.train("one", arguments)), unbroken) == 0);
  const fs::path two = tiny.train("two", arguments + Arguments{"--nproc", "2"});
  CHECK(largest_difference(column(two, "loss"), column(one, "loss")) < 1e-3);
}

TEST_CASE("batch norm groups mean the same on one, two and three ranks") {
  // Of 12 images, groups of 2 lie within a rank; those of 4 and 6 straddle two or three ranks.
  const std::string group = GENERATE("2", "4", "6");
  const TinyRun tiny;
  const Arguments arguments = {"model.batch_norm_images=" + group, "optim.lr=0.02",
                               "train.length=4steps"};
  const fs::path one = tiny.train("1", arguments);
  for (const std::string ranks : {"2", "3"}) {
    const fs::path several = tiny.train(ranks, arguments + Arguments{"--nproc", ranks});
    CAPTURE(group, ranks);
    CHECK(largest_difference(column(several, "loss"), column(one, "loss")) < 1e-3);
    CHECK(largest_difference(final_state(several), final_state(one)) < 1e-2);
  }
  if (group != "6") return;
  const fs::path off = tiny.train(
      "off", {"model.sync_batch_norm=false", arguments[1], arguments[2], "--nproc", "2"});
  const fs::path global = tiny.train("global", {arguments[1], arguments[2]});
  CHECK(largest_difference(column(off, "loss"), column(one, "loss")) < 1e-3);
  CHECK(largest_difference(column(global, "loss"), column(one, "loss")) > 1e-2);
}

TEST_CASE(
    "a batch that ranks or micro-batches cut unevenly is pointed out, with sizes that would do") {
  const TinyRun tiny;
  const auto check = [&](const Arguments& extra) {
    return tiny.attempt("run", extra + Arguments{"--dry-run"}).err;
  };
  CHECK_THAT(check({"--nproc", "5"}), ContainsSubstring("5 ranks; 10 or 15 would"));
  CHECK_THAT(check({"--nproc", "13"}), ContainsSubstring("13 ranks; 13 would"));
  CHECK_THAT(check({"model.batch_norm_images=4", "train.micro_batch=6"}),
             ContainsSubstring("groups of 2 images, not 4"));
  CHECK(check({"model.batch_norm_images=4", "train.micro_batch=8"}).empty());
}

TEST_CASE("non-finite steps in a row stop every rank, and the last good checkpoint survives") {
  const TinyRun tiny;
  const Outcome outcome =
      tiny.attempt("run", {"schedule={name: step, milestones: [4 steps], factor: 1e30}",
                           "checkpoint.every=4steps", "train.max_skipped_steps=3", "--nproc",
                           GENERATE("1", "2")});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err,
             ContainsSubstring("by step 7, 3 steps in a row") && ContainsSubstring("optim.lr"));
  CHECK(checkpoint::saved_steps(tiny / "run") == std::vector<int64_t>{4});
  CHECK(column(tiny / "run", "diverged").size() == 1);
}

TEST_CASE("all ranks skip fp16's overflowing steps together") {
  const TinyRun tiny;
  const fs::path run = tiny.train(
      "run", {"precision=fp16", "method.temperature=0.01", "train.length=16steps", "--nproc", "2"});
  const std::vector<double> skipped = column(run, "skipped_steps");
  const auto overflows = std::ranges::count(skipped, 1);
  CHECK(overflows > 0);
  CHECK(overflows < 16);
  CHECK(final_state(run).at("loss_scale.value").item<double>() == 65536 >> overflows);
}

TEST_CASE("a broken image is named once and replaced alike on any number of ranks") {
  const TinyRun tiny;
  tiny.scratch().write("shapes/train/cut off.jpg", "\xff\xd8\xff\xe0 not much of a picture");
  const Arguments arguments = {"optim.lr=0.02", "train.length=3epochs", "checkpoint.every=2epochs"};
  const fs::path one = tiny.train("one", arguments);
  const std::vector<double> losses = column(one, "loss");
  fs::remove(checkpoint::checkpoint_path(one, 12));
  tiny.train("one", arguments);
  const fs::path two = tiny.train("two", arguments + Arguments{"--nproc", "2"});
  CHECK(column(one, "loss") == losses);
  CHECK(largest_difference(column(two, "loss"), losses) < 1e-3);
  for (const fs::path& run : {one, two}) {
    CHECK(occurrences(read_file(run / "train.log"), "cut off.jpg is broken") == 1);
    CHECK(column(run, "broken_images").back() == 1);
  }

  const Outcome strict = tiny.attempt("strict", arguments + Arguments{"data.max_broken=0"});
  CHECK(strict.status == 2);
  CHECK_THAT(strict.err, ContainsSubstring("1 of 51 images are broken"));
  tiny.scratch().write("shapes/train/cut off.jpg",
                       read_file(dataset::ImageSet::open(tiny.test_images()).file(0)));
  CHECK(tiny.attempt("strict", arguments + Arguments{"data.max_broken=0"}).status == 0);
}

}  // namespace swav::test
