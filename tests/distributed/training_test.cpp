#include <csignal>
#include <fstream>

#include "tests/distributed/jobs.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

// Three ranks, because a sum of two has only one order; and many buckets.
const Arguments three_ranks = {"train.length=40steps", "checkpoint.every=4steps",
                               "distributed.bucket_megabytes=0.01", "--nproc", "3"};

pid_t last_rank_of(const Process& launcher) {
  std::ifstream children(fmt::format("/proc/{0}/task/{0}/children", launcher.pid()));
  pid_t last = 0;
  for (pid_t child = 0; children >> child;) last = child;
  REQUIRE(last > 0);
  return last;
}

TEST_CASE("a run equals the unbroken one after one rank is signalled, or killed and restarted") {
  const TinyRun tiny;
  const fs::path unbroken = tiny.train("unbroken", three_ranks);
  for (const int number : {SIGUSR1, SIGKILL}) {
    const std::string name = std::to_string(number);
    Process launcher(tiny.command(name, three_ranks + Arguments{"--max-restarts", "1"}));
    const fs::path metrics = tiny / name / "metrics.jsonl";
    REQUIRE(eventually(
        [&] { return fs::exists(metrics) && occurrences(read_file(metrics), "\"loss\"") >= 6; }));
    kill(last_rank_of(launcher), number);
    const Outcome outcome = launcher.wait();
    CAPTURE(number, outcome.err);
    REQUIRE(outcome.status == (number == SIGKILL ? 0 : 75));
    CHECK(occurrences(outcome.err, "restarting") == (number == SIGKILL ? 1 : 0));
    if (number != SIGKILL) tiny.train(name, three_ranks);
    CHECK(largest_difference(column(tiny / name, "loss"), column(unbroken, "loss")) == 0);
    CHECK(largest_difference(final_state(tiny / name), final_state(unbroken)) == 0);
  }
}

TEST_CASE("gradients averaged in bfloat16 give nearly the same losses") {
  const TinyRun tiny;
  const auto losses = [&](const std::string& precision) {
    return column(tiny.train(precision, {"distributed.gradient_precision=" + precision,
                                         "train.length=3steps", "--nproc", "2"}),
                  "loss");
  };
  const double difference = largest_difference(losses("bfloat16"), losses("float32"));
  CHECK(difference > 0);
  CHECK(difference < 0.02);
}

TEST_CASE("one rank that connects to itself sends its gradients, and trains as one that does not") {
  const TinyRun tiny;
  const auto losses = [&](const std::string& name, const Arguments& extra) {
    return column(tiny.train(name, extra + Arguments{"train.length=3steps"}), "loss");
  };
  const std::string connected = "distributed.connect_alone=true";
  const std::string rounded = "distributed.gradient_precision=bfloat16";  // on the wire only
  const std::vector<double> plain = losses("plain", {rounded});
  CHECK(largest_difference(losses("connected", {connected}), plain) < 1e-4);
  CHECK(largest_difference(losses("rounded", {connected, rounded}), plain) > 1e-6);
}

TEST_CASE("a rank with another config or image list is named before anything is written") {
  const TinyRun tiny;
  Ranks configs;
  configs.start(tiny.command("run"), 0, 2);
  configs.start(tiny.command("run", {"optim.lr=0.5"}), 1, 2);
  CHECK_THAT(configs.expect(2),
             ContainsSubstring("the config of rank 1 differs") && ContainsSubstring("lr: 0.5"));

  // A relative path leads to different folders, as a node's local disk can.
  fs::create_directory_symlink(tiny.test_images(), tiny / "train");
  const Arguments command = tiny.command("run", {"data.path=train"});
  Ranks lists;
  lists.start(Arguments{"env", "-C", tiny / "shapes"} + command, 0, 2);
  lists.start(Arguments{"env", "-C", tiny.scratch().path()} + command, 1, 2);
  CHECK_THAT(lists.expect(2), ContainsSubstring("the image list of rank 1 differs"));
  CHECK_FALSE(fs::exists(tiny / "run"));
}

}  // namespace
}  // namespace swav::test
