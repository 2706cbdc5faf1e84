#include "eval/metrics/verification.h"

#include <vector>

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

namespace swav::eval {

using Catch::Approx;

TEST_CASE("each fold is judged by a threshold that never saw it") {
  std::vector<ScoredPair> pairs;
  for (int fold = 0; fold < 10; ++fold) pairs.insert(pairs.end(), {{0.8F, true}, {0.2F, false}});
  CHECK(ten_fold_accuracy(pairs).mean == 100);
  // A threshold of 0.3 would be right about every pair, but the other folds choose 0.5.
  pairs[6].similarity = 0.4F;
  CHECK(ten_fold_accuracy(pairs).mean == Approx(95));
  CHECK(ten_fold_accuracy(pairs).stddev == Approx(15));
  for (ScoredPair& pair : pairs) pair.similarity = 1;
  CHECK(ten_fold_accuracy(pairs).mean == Approx(50));
}

TEST_CASE("the true-accept rate never allows more false accepts than asked") {
  std::vector<ScoredPair> pairs = {{100.5F, true}, {99.5F, true}, {71.5F, true}, {71, true}};
  for (int i = 1; i <= 100; ++i) pairs.push_back({static_cast<float>(i), false});
  CHECK(true_accept_rate(pairs, 0) == 25);
  CHECK(true_accept_rate(pairs, 0.009) == 25);
  CHECK(true_accept_rate(pairs, 0.01) == 50);
  CHECK(true_accept_rate(pairs, 0.29) == 75);  // The pair that ties with the 30th is rejected.
  CHECK(true_accept_rate(pairs, 0.3) == 100);
}

}  // namespace swav::eval
