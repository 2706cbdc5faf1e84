#include "tasks/detection/pieces.h"

#include <catch2/catch_test_macros.hpp>

namespace swav::test {
namespace {

using Corners = std::vector<std::vector<double>>;

Corners corners_of(const std::vector<eval::Detection>& found) {
  Corners all;
  for (const eval::Detection& each : found) {
    const std::array<double, 4> own = each.box.corners();
    all.emplace_back(own.begin(), own.end());
  }
  return all;
}

// For crops of 100 pixels.
Corners joined(std::vector<eval::Detection> found, std::set<int> labels = {0, 1}) {
  tasks::Pieces({100, 100}, std::move(labels)).join(found);
  return corners_of(found);
}

}  // namespace

TEST_CASE("a chain of pieces becomes one box, though its two ends score best") {
  std::vector<eval::Detection> found = {{{0, 10, 100, 8}, 0.9}, {{400, 11, 100, 8}, 0.8}};
  for (int left = 25; left < 400; left += 25) found.push_back({{1.0 * left, 12, 100, 8}, 0.7});
  CHECK(joined(found) == Corners{{0, 10, 500, 18}});
  CHECK(joined(found, {1}).size() == found.size());
}

TEST_CASE("pieces join down and across an area") {
  CHECK(joined({{{0, 0, 100, 100}, 0.9}, {{40, 0, 100, 100}, 0.8}, {{0, 45, 100, 100}, 0.8}}) ==
        Corners{{0, 0, 140, 145}});
}

TEST_CASE("a weak piece is dropped, and does not lengthen its chain") {
  CHECK(joined({{{0, 0, 100, 8}, 0.9}, {{50, 0, 60, 8}, 0.2}}) == Corners{{0, 0, 100, 8}});
}

TEST_CASE("other objects stay apart from a chain") {
  const std::vector<eval::Detection> found = {
      {{0, 50, 100, 8}, 0.9},     // the chain
      {{110, 50, 100, 8}, 0.8},   // in line with it, after a gap
      {{0, 60, 100, 8}, 0.8},     // beside it
      {{40, 0, 8, 100}, 0.8},     // across it
      {{20, 50, 20, 8}, 0.8},     // a small one on it
      {{30, 50, 100, 8, 1}, 0.8}  // of another class
  };
  CHECK(joined(found) == corners_of(found));
}

}  // namespace swav::test
