#include "loader/sampler.h"

#include <set>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "base/error.h"

namespace swav::test {

using loader::Sampler;
using Indices = std::vector<int64_t>;

TEST_CASE("a permutation has every index once") {
  const int64_t size = GENERATE(1, 2, 3, 64, 65, 1000, 4097);
  const Permutation order(size, Random(1, Purpose::order));
  std::set<int64_t> seen;
  for (int64_t i = 0; i < size; ++i) seen.insert(order[i]);
  CHECK(std::ssize(seen) == size);
  CHECK(*seen.rbegin() == size - 1);
}

TEST_CASE("any two images are as likely as any others to come first") {
  std::array<int, 36> counts{};
  for (uint64_t seed = 0; seed < 30'000; ++seed) {
    const Permutation order(6, Random(seed, Purpose::order));
    ++counts[order[0] * 6 + order[1]];
  }
  double chi_square = 0;
  for (int pair = 0; pair < 36; ++pair) {
    if (pair % 7 != 0) chi_square += (counts[pair] - 1000.0) * (counts[pair] - 1000.0) / 1000;
  }
  CHECK(chi_square < 58.3);  // 29 degrees of freedom, p = 0.001
}

TEST_CASE("an epoch repeats no image, drops the last partial batch and has its own order") {
  const Sampler sampler(31, 103, 10);
  REQUIRE(sampler.steps_per_epoch() == 10);
  std::set<int64_t> seen;
  for (int step = 10; step < 20; ++step) {
    const loader::Rows rows = sampler.rows(step);
    CHECK(rows.epoch == 1);
    CHECK(rows.first_position == (step - 10) * 10);
    seen.insert(rows.images.begin(), rows.images.end());
  }
  CHECK(seen.size() == 100);
  CHECK(sampler.rows(0).images != sampler.rows(10).images);
  CHECK(sampler.rows(0).images != Sampler(32, 103, 10).rows(0).images);
  CHECK_THROWS_AS(Sampler(31, 9, 10), InputError);
}

TEST_CASE("the ranks' slices make up the global batch") {
  const Sampler sampler(31, 100, 12);
  const int ranks = GENERATE(2, 3, 5);
  Indices joined;
  for (int rank = 0; rank < ranks; ++rank) {
    const loader::Rows slice = *sampler.plan(7, 10, rank, ranks)(2);
    CHECK(slice.first_position == 12 + std::ssize(joined));
    joined.insert(joined.end(), slice.images.begin(), slice.images.end());
  }
  CHECK(joined == sampler.rows(9).images);
  CHECK_FALSE(sampler.plan(7, 10)(3));
}

TEST_CASE("a pass in order ends with a short batch") {
  const loader::Plan plan = loader::in_order(5, 10, 3);
  CHECK(plan(0)->images == Indices{5, 6, 7});
  CHECK(plan(1)->images == Indices{8, 9});
  CHECK(plan(1)->first_position == 8);
  CHECK_FALSE(plan(2));
}

}  // namespace swav::test
