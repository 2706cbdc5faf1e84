#include "tasks/detection/joining.h"

#include <catch2/catch_test_macros.hpp>

#include "tests/commands/parts.h"

namespace swav::test {

TEST_CASE("pieces are joined in the classes where that mends more objects than it merges") {
  const TinyRun tiny;
  const auto write = [&](int seed, const std::string& boxes) {
    tiny.scratch().write(fmt::format("set/images/{}.png", seed),
                         Part{.seed = seed, .width = 100, .height = 100}.png());
    tiny.scratch().write(fmt::format("set/labels/{}.txt", seed), boxes);
  };
  // The crops have a side of 0.25 of the images. Class 0 is common, and never longer than they are.
  for (int seed = 0; seed < 300; ++seed) write(seed, "0 0.5 0.5 0.24 0.24\n");
  // Class 1 is rare and long.
  write(300, "1 0.5 0.5 0.9 0.05\n");
  // Class 2 is long once, but twice two of its objects overlap.
  write(301, "2 0.5 0.5 0.05 0.9\n");
  for (const int seed : {302, 303}) write(seed, "2 0.4 0.4 0.24 0.24\n2 0.5 0.5 0.24 0.24\n");
  const dataset::ImageSet images =
      dataset::Boxes::open(dataset::ImageSet::open(tiny / "set/images"), std::nullopt, {});
  const image::DenseView view{.zoom = 2};

  formats::Metadata stored;
  tasks::Joining(images, view, {50, 50}).store(stored);
  const tasks::Pieces pieces = tasks::Joining(stored).pieces_in(view, 100, 100);
  for (const int label : {0, 1, 2})
    CHECK(pieces.may_be_one({0, 0, 0.25, 0.25, label}, 0) == (label == 1));
  CHECK_FALSE(pieces.may_be_one({0, 0, 0.18, 0.18, 1}, 0));
}

}  // namespace swav::test
