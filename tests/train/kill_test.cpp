#include <csignal>
#include <cstdlib>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "base/random.h"
#include "checkpoint/format.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

uint64_t setting(const char* variable, uint64_t fallback) {
  const char* text = std::getenv(variable);
  return text ? std::stoull(text) : fallback;
}

uintmax_t size_of(const fs::path& file) {
  std::error_code absent;
  const uintmax_t size = fs::file_size(file, absent);
  return absent ? 0 : size;
}

bool is_saving(const fs::path& run) {
  std::error_code absent;
  return std::ranges::any_of(
      fs::directory_iterator(checkpoint::checkpoint_folder(run), absent),
      [](const fs::path& file) { return file.extension() == AtomicFile::suffix; });
}

// Starts the job and kills it: while it starts, while it saves, or a moment after it has logged.
// Returns whether it was still running.
bool start_and_kill(const Arguments& command, const fs::path& run, Random& random) {
  const uintmax_t logged = size_of(run / "metrics.jsonl");
  const int64_t moment = random.below(4);
  Process job(command);
  const auto has_come = [&] {
    return moment == 1 ? is_saving(run) : size_of(run / "metrics.jsonl") > logged;
  };
  while (moment > 0 && job.running() && !has_come())
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  const double delay = random.uniform() * std::array{1.0, 0.002, 0.05, 0.05}.at(moment);
  std::this_thread::sleep_for(std::chrono::duration<double>(delay));
  job.signal(SIGKILL);
  const Outcome outcome = job.wait();
  CAPTURE(outcome.err);
  REQUIRE((outcome.status == 0 || outcome.status == 128 + SIGKILL));
  return outcome.status != 0;
}

}  // namespace

// scripts/check kills raises SWAV_TEST_KILLS, the kills for each method and number of ranks.
TEST_CASE("random kills change no result") {
  const std::string method = GENERATE(from_range(run_variants()));
  const std::string ranks = GENERATE("1", "2");
  const uint64_t wanted = setting("SWAV_TEST_KILLS", 2);
  const uint64_t seed = setting("SWAV_TEST_SEED", 1);
  CAPTURE(method, ranks, seed);
  Random random(seed, Purpose::sampling, {method.size(), std::stoull(ranks)});

  const TinyRun tiny;
  const bool has_labels = method == "supervised" || method == "arcface";
  const Arguments arguments =
      tiny_variant(method) + (has_labels ? tiny.validation() : Arguments()) +
      Arguments{"train={length: 24 steps, log_every: 3 steps}",
                "checkpoint={every: 2 steps, keep: 2}", tiny.knn("5 steps"), "--nproc", ranks};
  const fs::path whole = tiny.train("whole", arguments);
  for (uint64_t kills = 0; kills < wanted; fs::remove_all(tiny / "killed")) {
    const auto command = [&] {
      return tiny.command("killed",
                          arguments + Arguments{"data.workers=" + std::to_string(random.below(4))});
    };
    while (kills < wanted && start_and_kill(command(), tiny / "killed", random)) ++kills;
    const fs::path killed = tiny.train("killed", arguments);
    CHECK(largest_difference(final_state(killed), final_state(whole)) == 0);
    for (const char* field : {"step", "loss", "lr", "knn_top1"})
      CHECK(column(killed, field) == column(whole, field));
    if (!has_labels) continue;
    CHECK(column(killed, "val_loss") == column(whole, "val_loss"));
    CHECK(largest_difference(best_state(killed), best_state(whole)) == 0);
  }
}

}  // namespace swav::test
