// What a run says of its own health, and shows of its crops.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_adapters.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "checkpoint/format.h"
#include "dataset/image_set.h"
#include "image/decode.h"
#include "methods/registry.h"
#include "tests/support/tiny_run.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("identical images raise collapse within 300 steps, and once across a resume") {
  const std::string method = GENERATE(
      filter([](const std::string& name) { return name != "supervised" && name != "distill"; },
             from_range(methods::names())));
  const TinyRun tiny;
  const std::string picture = read_file(dataset::ImageSet::open(tiny.images()).file(0));
  for (int copy = 0; copy < 48; ++copy)
    tiny.scratch().write(fmt::format("same/{}.png", copy), picture);
  const Arguments arguments =
      tiny_method(method) +
      Arguments{"data.path=" + (tiny / "same").string(), "augment.crops=[{size: 8, count: 2}]",
                "train={length: 300 steps, log_every: 50 steps}", "checkpoint.every=120steps"};
  const fs::path run = tiny.train("run", arguments);
  const std::vector<double> steps = column(run, "step");
  CAPTURE(method, column(run, "agreement"));
  CHECK(column(run, "collapse").size() == 1);
  CHECK_THAT(read_file(run / "train.log"),
             ContainsSubstring("warning: collapse: ") && ContainsSubstring("optim.lr"));
  fs::remove(checkpoint::checkpoint_path(run, 300));
  tiny.train("run", arguments);
  CHECK(column(run, "step") == steps);
}

TEST_CASE("the health metrics cover the global batch") {
  const TinyRun tiny;
  const Arguments arguments = {"optim.lr=0.02", "train={length: 4 steps, log_every: 2 steps}"};
  const fs::path one = tiny.train("one", arguments);
  const fs::path three = tiny.train("three", arguments + Arguments{"--nproc", "3"});
  for (const char* field :
       {"ln_k", "entropy", "prototypes_in_use", "spread", "agreement", "rankme"})
    CHECK(largest_difference(column(one, field), column(three, field)) < 1e-2);
}

TEST_CASE("settings that cannot work well are pointed out before the first step") {
  const auto [arguments, message] = GENERATE(table<Arguments, std::string>({
      {{"method={prototypes: 50, queue_length: 0}"}, "set method.queue_length=48"},
      {{"method.prototypes=51"}, "more than the 50 images"},
      {{"method.queue_length=60"}, "stale copies"},
      {{"method.queue_start=8steps"}, "leaves the queue unused"},
      {{"method.freeze_prototypes=9steps"}, "9 of the run's 10 steps"},
      {{"schedule.warmup=10steps"}, "is the whole run"},
      {{"augment.crops.0.size=96"}, "96 pixels of images that have about 32"},
      {{"model.stem=imagenet"}, "shrinks crops of 16 pixels to 4"},
      {{"seed=1"}, ""},
  }));
  const Outcome outcome = TinyRun().attempt("run", arguments + Arguments{"--dry-run"});
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK(std::ranges::count(outcome.err, '\n') == (message.empty() ? 0 : 1));
}

TEST_CASE("preview draws each image beside its crops") {
  const TinyRun tiny;
  const Outcome outcome = run(swav_train(
      {"preview", source_dir() / "tests/fixtures/tiny.yaml", "data.path=" + tiny.images().string(),
       "augment={jitter: 0, grayscale: 0, blur: 0, flip: 0, ratio: [1, 1]}",
       "augment.crops=[{size: 32, count: 2, scale: [1, 1]}]", "-n", "3", "-o", tiny / "a/b.png"}));
  REQUIRE(outcome.status == 0);
  const image::Image sheet = image::decode(read_file(tiny / "a/b.png"));
  REQUIRE((sheet.width == 3 * 128 + 36 && sheet.height == 3 * 128 + 24));
  const auto line = [&](int x, int y) {
    const auto start = sheet.pixels.begin() + (y * sheet.width + x) * 3;
    return std::vector<uint8_t>(start, start + 128 * 3);
  };
  // Undistorted crops are the image itself.
  CHECK(line(152, 70) == line(6, 70));
  CHECK(line(286, 204) == line(6, 204));
  CHECK(line(6, 70) != line(6, 204));
}

}  // namespace swav::test
