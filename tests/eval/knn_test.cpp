#include "eval/knn.h"

#include <numbers>

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <catch2/catch_test_macros.hpp>

namespace swav::eval {
namespace {

// Points of a plane at these angles, with lengths that must not matter.
Labelled at_degrees(const std::vector<float>& degrees, const std::vector<int64_t>& labels) {
  const at::Tensor angles = at::tensor(degrees).mul(std::numbers::pi / 180);
  return {at::stack({angles.cos(), angles.sin()}, 1).mul(angles.add(0.1).unsqueeze(1)),
          at::tensor(labels)};
}

}  // namespace

TEST_CASE("one near neighbour outvotes two far ones, unless the temperature is high") {
  const Labelled train = at_degrees({0, 40, 41, 180}, {0, 1, 1, 2});
  const Labelled test = at_degrees({1, 170}, {0, 1});
  const dist::World world;
  // At 0.07 the weights for the first are e^14.3 against e^11.1 + e^10.9.
  const Accuracy sharp = weighted_knn(train, test, 3, {.neighbours = 3}, world);
  CHECK(sharp.top1 == 50);
  CHECK(sharp.top5 == 100);
  CHECK(weighted_knn(train, at_degrees({1}, {0}), 3, {.neighbours = 3, .temperature = 10}, world)
            .top1 == 0);
}

TEST_CASE("a class with no vote is not in the top five") {
  const Accuracy accuracy = weighted_knn(at_degrees({0, 90}, {0, 1}), at_degrees({5}, {1}), 2,
                                         {.neighbours = 1}, dist::World());
  CHECK(accuracy.top5 == 0);
}

TEST_CASE("neighbours in different tiles of a large set vote together") {
  // Each query's nearest has class 1. Its next two, which outvote that, are 9,000 rows apart.
  constexpr int64_t queries = 1'100;
  std::vector<float> degrees(20'000, 200);
  std::vector<int64_t> labels(degrees.size(), 0);
  std::vector<float> asked(queries);
  for (int64_t query = 0; query < queries; ++query) {
    asked[query] = static_cast<float>(query % 10 * 15);
  }
  for (int64_t place = 0; place < 10; ++place) {
    for (int64_t tile = 0; tile < 3; ++tile) {
      degrees[tile * 9'000 + place] = asked[place] + static_cast<float>(tile);
      labels[tile * 9'000 + place] = tile == 0 ? 1 : 2;
    }
  }
  const Labelled train = at_degrees(degrees, labels);
  const auto share_of = [&](int64_t label, int64_t neighbours) {
    const Labelled test = at_degrees(asked, std::vector(queries, label));
    return weighted_knn(train, test, 3, {.neighbours = neighbours}, dist::World()).top1;
  };
  CHECK(share_of(1, 1) == 100);
  CHECK(share_of(2, 3) == 100);
}

TEST_CASE("fewer training images than neighbours all vote") {
  CHECK(weighted_knn(at_degrees({0, 90}, {1, 0}), at_degrees({5, 80}, {1, 0}), 2, {}, dist::World())
            .top1 == 100);
}

}  // namespace swav::eval
