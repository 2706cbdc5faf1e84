#include "checkpoint/store.h"

#include <csignal>
#include <limits>
#include <semaphore>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <sys/resource.h>

#include "checkpoint/checkpoint.h"
#include "config/reader.h"
#include "tests/checkpoint/fixtures.h"
#include "tests/support/process.h"

namespace swav::checkpoint {
namespace {

using Catch::Matchers::ContainsSubstring;
using test::save_steps;
using test::state_at;
using Steps = std::vector<int64_t>;

// While it lives, writes past the first 100 bytes of a file fail.
class FullDisk {
 public:
  FullDisk() : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit small{100, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

int64_t count_files(const fs::path& run) {
  return std::distance(fs::directory_iterator(checkpoint_folder(run)), {});
}

}  // namespace

TEST_CASE("the latest checkpoints and the milestones are kept") {
  Options options;
  config::read_yaml("{keep: 2, milestones: 2 epochs}",
                    [&](auto section) { options.read(section); });
  const test::Scratch scratch;
  save_steps(scratch.path(), {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, options);
  CHECK(saved_steps(scratch.path()) == Steps{11, 10, 8, 4});

  // They outlast the setting that made them.
  save_steps(scratch.path(), {12}, {.keep = 1});
  CHECK(saved_steps(scratch.path()) == Steps{12, 8, 4});
}

TEST_CASE("damaged checkpoints do not count as kept") {
  const test::Scratch scratch;
  const fs::path& run = scratch.path();
  save_steps(run, {1, 2, 9});
  test::flip_bit(checkpoint_path(run, 9), 1);
  test::flip_bit(checkpoint_path(run, 2), 1);
  save_steps(run, {3}, {.keep = 2});
  CHECK(saved_steps(run) == Steps{9, 3, 2, 1});
  save_steps(run, {4}, {.keep = 2});
  CHECK(saved_steps(run) == Steps{9, 4, 3});
}

TEST_CASE("saving returns while the snapshot is written, and the old goes after the new is safe") {
  const test::Scratch scratch;
  const fs::path& run = scratch.path();
  save_steps(run, {1});
  scratch.write("checkpoints/step-00000002.safetensors.77.partial", "from a killed write");
  const State state = state_at(2);
  std::binary_semaphore changed(0);
  Steps before_commit;

  Store store(run, {.keep = 1}, 1);
  store.save(state, {.step = 2}, [&] {
    changed.acquire();
    before_commit = saved_steps(run);
  });
  state.find("conv1.weight")->tensor.zero_();
  store.throw_if_failed();
  changed.release();
  store.wait();

  CHECK(before_commit == Steps{1});
  CHECK(count_files(run) == 1);
  CHECK(Checkpoint::open(run).model_tensors().at("conv1.weight").equal(test::ramp({2, 3}, 2)));
}

TEST_CASE("a failed write surfaces at the next call and harms nothing") {
  const test::Scratch scratch;
  const fs::path& run = scratch.path();
  save_steps(run, {1});
  Store store(run, {.keep = 1}, 1);
  const auto step_2 = ContainsSubstring("step 2 was not saved");

  SECTION("a full disk") {
    const auto save = [&] {
      const FullDisk disk;
      store.save(state_at(2), {.step = 2});
      store.wait();
    };
    CHECK_THROWS_WITH(save(), step_2 && ContainsSubstring("free some space"));
  }
  SECTION("a hook that throws") {
    store.save(state_at(2), {.step = 2}, [] { throw Error("lock lost"); });
    CHECK_THROWS_WITH(store.save(state_at(3), {.step = 3}),
                      step_2 && ContainsSubstring("lock lost"));
  }
  SECTION("a value that is not finite") {
    using Limits = std::numeric_limits<double>;
    State state = state_at(2);
    const auto type = GENERATE(at::kFloat, at::kDouble, at::kHalf, at::kBFloat16);
    const double value = GENERATE(Limits::quiet_NaN(), -Limits::infinity());
    state.add({"queue", test::ramp({9}).to(type)})[8].fill_(value);
    store.save(state, {.step = 2});
    const auto poll = [&] {
      store.throw_if_failed();
      return false;
    };
    CHECK_THROWS_WITH(test::eventually(poll),
                      step_2 && ContainsSubstring("queue holds NaN or infinity"));
  }
  CHECK(count_files(run) == 1);
  CHECK(Checkpoint::open(run).info().step == 1);
}

}  // namespace swav::checkpoint
