// What terminals, file systems and tidy users do to a run.

#include <csignal>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "dataset/image_set.h"
#include "tests/support/tiny_run.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

const Arguments without_end = {"train.length=1000000steps", "data.cache_gb=0"};

uintmax_t logged(const fs::path& run) {
  std::error_code absent;
  const uintmax_t size = fs::file_size(run / "metrics.jsonl", absent);
  return absent ? 0 : size;
}

bool goes_on(const fs::path& run) {
  const uintmax_t before = logged(run);
  return eventually([&] { return logged(run) > before + 2000; });
}

}  // namespace

TEST_CASE("a run outlives the reader of its messages, and a hang-up under nohup") {
  const TinyRun tiny;
  Process job(Arguments{"bash", "-c", R"(trap '' HUP && exec "$@" 2> >(true))", "bash"} +
              tiny.command("run", without_end));
  REQUIRE(goes_on(tiny / "run"));
  job.signal(SIGHUP);
  REQUIRE(goes_on(tiny / "run"));
  job.signal(SIGINT);
  CHECK(job.wait().status == 75);
  CHECK(checkpoint::saved_steps(tiny / "run").size() == 1);
}

TEST_CASE("images that vanish are a failure, which saves before it trains on stand-ins") {
  const std::string ranks = GENERATE("1", "2");
  const TinyRun tiny;
  const Arguments launch = {"--nproc", ranks};
  Process job(tiny.command("run", without_end + launch));
  REQUIRE(goes_on(tiny / "run"));
  fs::rename(tiny.images(), tiny / "unmounted");
  const Outcome failed = job.wait();
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("vanished"));
  const int64_t step = checkpoint::saved_steps(tiny / "run").at(0);
  CHECK(final_state(tiny / "run").at("data.broken_count").item<int64_t>() == 0);
  CHECK(column(tiny / "run", "step").back() == step);

  CHECK(tiny.attempt("run", without_end + launch).status == 1);
  CHECK(tiny.attempt("new", launch).status == 2);
}

TEST_CASE("images that vanish from a scored set are a failure, which saves first") {
  const TinyRun tiny;
  const bool is_knn = GENERATE(true, false);
  const Arguments arguments =
      without_end + (is_knn ? Arguments{tiny.knn("5 steps"), "--nproc", "2"}
                            : tiny_method("supervised") + tiny.validation());
  Process job(tiny.command("run", arguments));
  REQUIRE(eventually([&] { return occurrences(job.err(), is_knn ? "kNN top" : "val_top1") > 0; }));
  fs::rename(fs::directory_iterator(tiny.test_images())->path(), tiny / "one class");
  const Outcome failed = job.wait();
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("vanished") && ContainsSubstring("saved step"));
  CHECK(checkpoint::saved_steps(tiny / "run").size() == 1);

  for (const fs::path& folder : fs::directory_iterator(tiny.test_images())) {
    for (const fs::path& file : fs::directory_iterator(folder)) fs::remove(file);
  }
  CHECK(tiny.attempt("run", arguments).status == 1);
}

TEST_CASE("embed writes nothing if its images vanish on the way") {
  const TinyRun tiny;
  const fs::path run = tiny.train("run");
  const dataset::ImageSet images = dataset::ImageSet::open(tiny.images());
  std::string list;
  for (int i = 0; i < 100'000; ++i) list += images.file(i % images.size()).string() + '\n';
  Process job(swav_train(
      {"embed", run, tiny.scratch().write("list.txt", list), "-o", tiny / "out", "--threads=1"}));
  REQUIRE(eventually([&] {
    std::error_code absent;
    return std::ranges::any_of(fs::directory_iterator(tiny / "out", absent),
                               [](const auto& file) { return file.file_size() > 10'000; });
  }));
  fs::rename(tiny.images(), tiny / "unmounted");
  const Outcome failed = job.wait();
  CHECK(failed.status == 1);
  CHECK_THAT(failed.err, ContainsSubstring("vanished"));
  CHECK(fs::is_empty(tiny / "out"));
}

TEST_CASE("images named by a pattern have vanished only when it matches nothing") {
  const TinyRun tiny;
  const Arguments images = {"data.path=" + (tiny.images() / "**").string()};
  tiny.train("run", images);
  CHECK(tiny.attempt("run", images + Arguments{"train.batch_size=100000"}).status == 2);
  fs::rename(tiny.images(), tiny / "unmounted");
  CHECK(tiny.attempt("run", images).status == 1);
}

TEST_CASE("a run that has lost its checkpoints says so, and keeps its history") {
  const TinyRun tiny;
  const fs::path run = tiny.train("run", {"checkpoint.every=5steps"});
  const std::string history = read_file(run / "metrics.jsonl");
  fs::rename(run / "checkpoints", tiny / "archive");
  fs::create_directory_symlink(tiny / "unmounted", run / "checkpoints");
  const Outcome refused = tiny.attempt("run");
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, ContainsSubstring("out of reach"));

  fs::remove(run / "checkpoints");
  CHECK_THAT(tiny.attempt("run", {"checkpoint.every=5steps"}).err,
             ContainsSubstring("had reached step 10, but has no checkpoint"));
  CHECK(read_file(run / "attempt-1/metrics.jsonl") == history);
  CHECK(column(run, "loss").size() == 10);

  fs::remove(checkpoint::checkpoint_path(run, 10));
  CHECK_THAT(tiny.attempt("run").err, ContainsSubstring("checkpoint is of step 5"));
}

TEST_CASE("a resume names lost metrics, replaced images and other hardware") {
  const TinyRun tiny;
  const fs::path run = tiny.train("run");
  CHECK_THAT(tiny.attempt("run", {"train.length=11steps"}).err,
             !ContainsSubstring("warning") && !ContainsSubstring("hardware"));

  fs::resize_file(run / "metrics.jsonl", 0);
  fs::copy_file(dataset::ImageSet::open(tiny.test_images()).file(0),
                dataset::ImageSet::open(tiny.images()).file(7),
                fs::copy_options::overwrite_existing);
  CHECK_THAT(
      tiny.attempt("run", {"train.length=12steps", "--nproc", "2"}).err,
      ContainsSubstring("lacks 11 of the 11 lines") && ContainsSubstring("have been replaced") &&
          ContainsSubstring("the hardware: 1 rank on cpu") && ContainsSubstring("-> 2 ranks"));
}

TEST_CASE("the log says who runs, how batches go, and when the queue joins") {
  const TinyRun tiny;
  const fs::path run = tiny.train("run", {"method={queue_length: 24, queue_start: 3 steps}",
                                          "train.micro_batch=2", "--nproc", "2"});
  const std::string log = read_file(run / "train.log");
  CHECK_THAT(log, ContainsSubstring("rank 1 of 2 under --nproc") &&
                      ContainsSubstring("micro-batches of 2") &&
                      ContainsSubstring("prefetching takes") &&
                      ContainsSubstring("starting a new run in") &&
                      ContainsSubstring("the queue of 24 images joins Sinkhorn at step 6"));
  CHECK(occurrences(log, "joins Sinkhorn") == 1);
}

TEST_CASE("a model that cannot fit is refused with the key that makes it so") {
  const auto [setting, key] = GENERATE(table<std::string, std::string>({
      {"model={arch: resnet152, width: 4096}", "model.width"},
      {"model={hidden_dim: 1000000, feature_dim: 1000000}", "model.hidden_dim"},
  }));
  const Outcome refused = TinyRun().attempt("run", {setting});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, ContainsSubstring(key) && !ContainsSubstring("micro_batch"));
}

TEST_CASE("no message lands in a data file, whichever streams are closed") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  tiny.scratch().write("shapes/test/broken.png", "\x89PNG");
  const auto embed = [&](const std::string& closing) {
    REQUIRE(run(Arguments{"sh", "-c", R"(exec "$@" )" + closing, "sh"} +
                swav_train({"embed", source, tiny.test_images(), "-o", tiny / "out"}))
                .status == 0);
    return read_file(tiny / "out/features.npy") + read_file(tiny / "out/images.csv");
  };
  const std::string sound = embed("");
  for (const char* closing : {"2>&-", ">&- 2>&-", "<&- >&- 2>&-"}) CHECK((embed(closing) == sound));
}

TEST_CASE("a command fails on images of which none can be read") {
  const TinyRun tiny;
  const fs::path source = tiny.train("run");
  for (int i = 0; i < 12; ++i) tiny.scratch().write(fmt::format("bad/{}.png", i), "\x89PNG");
  const fs::path bad = tiny / "bad";
  for (const Arguments& command :
       {swav_train({"pack", bad, "-o", tiny / "shards"}), swav_train({"init", bad}),
        swav_train({"embed", source, bad, "-o", tiny / "out"}),
        swav_train({"report", source, "--images", bad}),
        tiny.command("new", {"data.path=" + bad.string(), "--dry-run"}),
        tiny.command("new", {"data.path=" + bad.string()})}) {
    CAPTURE(command);
    CHECK(run(command).status == 2);
  }
}

TEST_CASE("every command takes the home folder") {
  const TinyRun tiny;
  tiny.train("run");
  for (const Arguments& command : std::vector<Arguments>{
           {"embed", "~/run", "~/shapes/test", "--output=~/out"},
           {"init", "~/shapes/train", "--from", "~/run", "-o", "~/a.yaml"},
           {"preview", "~/a.yaml", "-o", "~/a.png"},
           {"eval", "~/run", "--train", "~/shapes/train", "--test", "~/shapes/test"},
           {"report", "~/run"}}) {
    CAPTURE(command);
    CHECK(run(swav_train(command), {"HOME=" + tiny.scratch().path().string()}).status == 0);
  }
  for (const char* made : {"out/features.npy", "a.png", "run/report.html"})
    CHECK(fs::exists(tiny / made));
}

}  // namespace swav::test
