#include "checkpoint/checkpoint.h"

#include <atomic>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/checkpoint/fixtures.h"
#include "tests/formats/file_images.h"
#include "tests/support/scratch.h"
#include "tests/support/thread_ranks.h"

namespace swav::checkpoint {
namespace {

using Catch::Matchers::ContainsSubstring;
using test::ramp;
using test::save_steps;
using Role = State::Role;

// Counts the ranks on which `work` returns true.
int count_ranks(int ranks, const std::function<bool(const dist::Group&)>& work) {
  std::atomic<int> count = 0;
  test::on_thread_ranks(ranks, [&](const dist::Group& group) { count += work(group); });
  return count;
}

// With 3 slices, some shares are uneven and one of 4 is empty.
State state_of(const dist::Group& group, double statistic) {
  const auto share = dist::Share::of(3, group);
  const at::Tensor weight = ramp({2, 3, 2, 2}).contiguous(at::MemoryFormat::ChannelsLast);
  State state;
  state.add({"conv1.weight", weight.requires_grad_(), Role::parameter});
  state.add({"bn1.running_mean", ramp({2}, statistic), Role::statistic});
  state.add({"queue", ramp({2, 3, 4}).narrow(1, share.begin, share.count).clone(), Role::internal,
             State::Sharding{.dim = 1, .total = 3}});
  state.add({"position", ramp({}, 5).to(at::kLong)});
  return state;
}

void save_on_ranks(const fs::path& run, int ranks) {
  count_ranks(ranks, [&](const dist::Group& group) {
    Store store(run, {}, 1, group);
    store.save(state_of(group, group.rank()), {.step = 7, .config = "seed: 1\n"});
    store.wait();
    return true;
  });
}

}  // namespace

TEST_CASE("a checkpoint is the same file from any number of ranks") {
  const test::Scratch scratch;
  save_on_ranks(scratch / "one", 1);
  save_on_ranks(scratch / "many", GENERATE(2, 3, 4));
  CHECK(read_file(scratch / "many/checkpoints/step-00000007.safetensors") ==
        read_file(scratch / "one/checkpoints/step-00000007.safetensors"));
}

TEST_CASE("every rank restores its share in place, though only rank 0 sees the files") {
  const test::Scratch scratch;
  save_on_ranks(scratch.path(), 3);
  const int ranks = GENERATE(1, 2, 4);
  const int restored = count_ranks(ranks, [&](const dist::Group& group) {
    const State state = state_of(group, 99);
    for (const State::Entry& entry : state.entries()) entry.tensor.detach().zero_();
    const auto found = Checkpoint::latest(group.rank() == 0 ? scratch.path() : "absent", group);
    found->restore(state, group);
    const State saved = state_of(group, 0);
    return found->info().step == 7 && found->info().config == "seed: 1\n" &&
           std::ranges::equal(state.entries(), saved.entries(), [](auto& got, auto& want) {
             return got.tensor.equal(want.tensor) && got.tensor.strides() == want.tensor.strides();
           });
  });
  CHECK(restored == ranks);
}

TEST_CASE("a checkpoint's run info keeps any bytes") {
  const test::Scratch scratch;
  const RunInfo info{3, "path: caf\xe9/100%41/写真\n", {{"arch", "resnet18"}, {"note", "%\xff"}}};
  Store store(scratch.path(), {}, 1);
  store.save(test::state_at(3), info);
  store.wait();
  const Checkpoint checkpoint = Checkpoint::open(checkpoint_path(scratch.path(), 3));
  CHECK(checkpoint.info().config == info.config);
  CHECK(checkpoint.info().metadata == info.metadata);
}

TEST_CASE("a checkpoint of format 1 stays readable") {
  const test::Scratch scratch;
  const std::string image = test::safetensors_image(
      R"({"__metadata__":{"swav.checkpoint":"1","swav.config":"a: %C3%A9","swav.step":"4",)"
      R"("swav.milestone":"false","swav.model_tensors":"w","swav.data_checksum":"4de8d78f7134f4b7",)"
      R"("swav.header_checksum":"c3fb0fa55abcdd9a"},)"
      R"("w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})",
      test::float_bytes({1, 2}));
  const Checkpoint checkpoint = Checkpoint::open(scratch.write("old", image));
  CHECK(checkpoint.info().step == 4);
  CHECK(checkpoint.info().config == "a: é");
  CHECK(checkpoint.model_tensors().at("w").equal(ramp({2}, 1)));
}

TEST_CASE("a flipped bit anywhere in a checkpoint is noticed") {
  const test::Scratch scratch;
  save_steps(scratch.path(), {1});
  const std::string whole = read_file(checkpoint_path(scratch.path(), 1));
  for (size_t offset = 0; offset < whole.size(); ++offset) {
    CAPTURE(offset);
    std::string damaged = whole;
    damaged[offset] ^= static_cast<char>(1 << (offset % 8));
    CHECK_THROWS_AS(Checkpoint::open(scratch.write("damaged", damaged)), InputError);
  }
}

TEST_CASE("the latest intact checkpoint is found") {
  const test::Scratch scratch;
  const fs::path& run = scratch.path();
  CHECK_FALSE(Checkpoint::latest(run));
  CHECK_THROWS_WITH(Checkpoint::open(run), ContainsSubstring("holds no checkpoints"));
  save_steps(run, {8, 9, 100'000'000});
  scratch.write("checkpoints/step-999999999.safetensors.12.partial", "half");
  CHECK(Checkpoint::latest(run)->info().step == 100'000'000);

  fs::resize_file(checkpoint_path(run, 100'000'000), 100);
  test::flip_bit(checkpoint_path(run, 9), 1);
  fs::copy(checkpoint_path(run, 8), checkpoint_path(run, 10));
  CHECK(Checkpoint::latest(run)->path() == checkpoint_path(run, 8));

  fs::resize_file(checkpoint_path(run, 8), 0);
  const int refusals = count_ranks(2, [&](const dist::Group& group) {
    try {
      Checkpoint::latest(run, group);
      return false;
    } catch (const InputError& error) {
      return std::string_view(error.what()).starts_with("no checkpoint in");
    }
  });
  CHECK(refusals == 2);
}

TEST_CASE("a newer format is refused, not skipped") {
  const test::Scratch scratch;
  save_steps(scratch.path(), {1});
  formats::write_safetensors(checkpoint_path(scratch.path(), 2), {}, {{"swav.checkpoint", "2"}});
  CHECK_THROWS_WITH(Checkpoint::latest(scratch.path()),
                    ContainsSubstring("step-00000002") && ContainsSubstring("format 2"));
}

TEST_CASE("internal tensors that do not match are reported and stay fresh") {
  const test::Scratch scratch;
  save_on_ranks(scratch.path(), 1);
  State state;
  const at::Tensor weight = state.add({"conv1.weight", ramp({2, 3, 2, 2}, 50), Role::parameter});
  state.add({"bn1.running_mean", ramp({2}), Role::statistic});
  const at::Tensor queue = state.add({"queue", ramp({2, 8, 4}, 50)});
  state.add({"scale", ramp({})});

  const Checkpoint checkpoint = Checkpoint::open(scratch.path());
  std::string report;
  for (const auto& [name, problem] : checkpoint.mismatches(state))
    report += fmt::format("{} {}\n", name, problem);
  CHECK(report ==
        "queue has the shape [2, 3, 4] in the checkpoint and [2, 8, 4] in this run\n"
        "scale is not in the checkpoint\n"
        "position is not in this run\n");
  checkpoint.restore(state);
  CHECK(weight.equal(ramp({2, 3, 2, 2})));
  CHECK(queue.equal(ramp({2, 8, 4}, 50)));
}

TEST_CASE("a checkpoint of another model is refused") {
  const test::Scratch scratch;
  save_steps(scratch.path(), {1});
  State state;
  SECTION("with fewer weights") {}
  SECTION("with another shape") { state.add({"conv1.weight", ramp({3, 2}), Role::parameter}); }
  SECTION("with more weights") {
    state = test::state_at(0);
    state.add({"bn1.running_var", ramp({2}), Role::statistic});
  }
  CHECK_THROWS_WITH(Checkpoint::open(scratch.path()).restore(state),
                    ContainsSubstring("another model"));
}

}  // namespace swav::checkpoint
