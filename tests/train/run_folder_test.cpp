#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "tests/support/tensors.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::map<fs::path, std::string> contents(const fs::path& folder) {
  std::map<fs::path, std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path()] = read_file(entry.path());
  }
  return files;
}

// The job must exit with `status`, say `message`, and leave the folder as it was.
void check_untouched(const TinyRun& tiny, const Arguments& arguments, int status,
                     const std::string& message) {
  const auto before = contents(tiny / "run");
  const Outcome outcome = tiny.attempt("run", arguments);
  CHECK(outcome.status == status);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK((contents(tiny / "run") == before));
}

}  // namespace

TEST_CASE("a finished run says so, and one with another config or other images is refused") {
  const TinyRun tiny;
  tiny.train("run");
  check_untouched(tiny, {}, 0, "has finished its 10 steps");
  check_untouched(tiny, {"optim.lr=0.1", "seed=1"}, 2, "seed: 31 -> 1\n  optim.lr: 0.3 -> 0.1");
  check_untouched(tiny, {"method.name=simclr"}, 2, "method.name: swav -> simclr");
  check_untouched(tiny, {"train.length=5steps"}, 2, "--force-resume");
  check_untouched(tiny, {"model.width=8", "--force-resume"}, 2, "conv1.weight");
  fs::copy(tiny.images() / "bar", tiny.images() / "more");
  check_untouched(tiny, {"train.length=12steps"}, 2, "the image list: 50 images");
  CHECK(column(tiny.train("run", {"train.length=12steps", "--force-resume"}), "loss").size() == 12);
}

TEST_CASE("harmless changes go ahead, and a longer run says what its schedule does") {
  const TinyRun tiny;
  tiny.train("run");
  fs::rename(tiny.images(), tiny / "moved");
  const Outcome outcome =
      tiny.attempt("run", {"data.path=" + (tiny / "moved").string(), "data.workers=2",
                           "train={length: 14 steps, log_every: 2 steps}", "--nproc", "2"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, ContainsSubstring("train.length: 10 steps -> 14 steps") &&
                              ContainsSubstring("the learning rate goes from 0.0006 to 0.057"));
  CHECK(column(tiny / "run", "loss").size() == 12);
  CHECK_THAT(read_file(tiny / "run/config.yaml"), ContainsSubstring("length: 14 steps"));
}

TEST_CASE("a folder with another's config is refused, and the user's own is kept") {
  const TinyRun tiny;
  tiny.scratch().write("run/config.yaml", "some: other tool\n");
  check_untouched(tiny, {}, 2, "is not this run's config");
  const std::string own = read_file(source_dir() / "tests/fixtures/tiny.yaml");
  tiny.scratch().write("run/config.yaml", own);
  check_untouched(tiny, {"seed=5"}, 2, "holds another run");
  CHECK(read_file(tiny.train("run") / "config.given.yaml") == own);
}

TEST_CASE("a second job on a folder is refused") {
  const TinyRun tiny;
  const Arguments endless = {"train={length: 1000000 steps, log_every: 1000000 steps}"};
  Process first(tiny.command("run", endless));
  REQUIRE(eventually([&] { return fs::exists(tiny / "run/config.yaml"); }));
  const Outcome second = tiny.attempt("run", endless);
  CHECK(second.status == 2);
  CHECK_THAT(second.err, ContainsSubstring(std::to_string(first.pid())));
  CHECK(first.running());
}

TEST_CASE("a damaged checkpoint is named and the one before used, but a run never starts over") {
  const TinyRun tiny;
  const Arguments arguments = {"checkpoint.every=5steps"};
  const fs::path run = tiny.train("run", arguments);
  const formats::Tensors state = final_state(run);
  fs::resize_file(checkpoint::checkpoint_path(run, 10), 20'000);
  CHECK_THAT(tiny.attempt("run", arguments).err,
             ContainsSubstring("step-00000010") && ContainsSubstring("damaged"));
  CHECK(largest_difference(final_state(run), state) == 0);
  for (const int64_t step : {5, 10})
    fs::resize_file(checkpoint::checkpoint_path(run, step), 20'000);
  check_untouched(tiny, arguments, 2, "step-00000005");
}

TEST_CASE("a disk that fills up gives a clear message and harms nothing") {
  const TinyRun tiny;
  const fs::path run = tiny.train("run");
  const std::string saved = read_file(checkpoint::checkpoint_path(run, 10));
  const Arguments small_files = {"sh", "-c", "ulimit -f 64 && exec \"$@\"", "sh"};
  const Outcome outcome = test::run(small_files + tiny.command("run", {"train.length=12steps"}));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err,
             ContainsSubstring("cannot write") && ContainsSubstring("free some space"));
  CHECK((read_file(checkpoint::checkpoint_path(run, 10)) == saved));
  CHECK(column(tiny.train("run", {"train.length=12steps"}), "loss").size() == 12);
}

TEST_CASE("a new run branches from a milestone, with the same or another queue") {
  const TinyRun tiny;
  const fs::path trunk =
      tiny.train("trunk", {"checkpoint={every: 1 step, keep: 1, milestones: 1 epoch}"});
  REQUIRE(checkpoint::saved_steps(trunk) == std::vector<int64_t>{10, 8, 4});
  const Arguments branch = {"--branch-from", checkpoint::checkpoint_path(trunk, 4)};
  const std::vector<double> losses = column(trunk, "loss");
  CHECK(column(tiny.train("same", branch), "loss") ==
        std::vector(losses.begin() + 4, losses.end()));

  const Outcome longer = tiny.attempt("longer", Arguments{"method.queue_length=48"} + branch);
  CHECK(longer.status == 0);
  CHECK_THAT(longer.err, ContainsSubstring("method.* starts afresh"));
  CHECK(final_state(tiny / "longer").at("method.queue_pushed").item<int64_t>() == 6);

  const fs::path later =
      tiny.train("later", Arguments{"method.queue_start=9steps", tiny.knn("9 steps")} + branch);
  CHECK(final_state(later).at("method.queue_pushed").item<int64_t>() == 1);
  CHECK(read_metrics(later).at(0).contains("knn_top1"));
  CHECK(tiny.attempt("ended", {"--branch-from", trunk}).status == 2);
}

TEST_CASE("model.init starts from exported weights, and is no resume") {
  const TinyRun tiny;
  const fs::path weights = tiny / "backbone.safetensors";
  REQUIRE(run(swav_train({"export", tiny.train("first"), "-o", weights})).status == 0);
  const fs::path second = tiny.train(
      "second", {"model.init=" + weights.string(), "optim.lr=0", "schedule.final_lr=0", "seed=2"});
  CHECK(column(second, "step").at(0) == 1);
  CHECK(max_error(final_state(second).at("conv1.weight"),
                  final_state(tiny / "first").at("conv1.weight")) == 0);
}

}  // namespace swav::test
