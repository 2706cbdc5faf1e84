// The arithmetic behind fit's choices.

#include <cmath>
#include <set>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include "eval/metrics/auroc.h"
#include "fit/choice.h"
#include "fit/coreset.h"

namespace swav::test {

TEST_CASE("AUROC counts half of the ties") {
  std::vector<eval::ScoreCount> counts = {{0.9, 0, 1}, {0.5, 1, 0}, {0.1, 2, 0}, {0.5, 0, 1}};
  CHECK(eval::auroc(counts) == Catch::Approx(5.5 / 6));
  CHECK(std::isnan(eval::auroc(std::span(counts).first(1))));
}

TEST_CASE("a coreset covers rare rows that a random choice would miss") {
  const at::Tensor common = at::arange(20'000, at::kFloat).div(20'000);
  const at::Tensor rows = at::cat({common, at::arange(2, 12, at::kFloat)}).unsqueeze(1);
  const std::vector<int64_t> chosen = commands::farthest_first(rows, 400);
  CHECK(std::set(chosen.begin(), chosen.end()).size() == 400);
  const at::Tensor gaps =
      commands::squared_distances(rows, rows.index_select(0, at::tensor(chosen))).amin(1);
  CHECK(gaps.max().item<double>() < 0.25 * 0.25);
}

TEST_CASE("another classifier must be clearly better, and its own luck is not reported") {
  commands::HeldOut held_out;
  for (int image = 0; image < 20; ++image) {
    held_out.labels.push_back(image % 2);
    held_out.groups.push_back(image);
    held_out.folds.push_back(image / 4);
  }
  const auto wrong_on = [&](std::initializer_list<int> images) {
    commands::Guesses guesses = held_out.labels;
    for (const int image : images) guesses[image] ^= 1;
    return guesses;
  };
  CHECK(held_out.balanced_accuracy(wrong_on({0, 1, 2})) == Catch::Approx(0.85));
  CHECK(held_out.choose({wrong_on({0, 5, 10}), wrong_on({15, 16})}) == 0);
  CHECK(held_out.choose({wrong_on({0, 5, 10}), wrong_on({})}) == 1);

  // The second wins in one fold alone, so no other fold chooses it for that one.
  const std::vector<commands::Guesses> lucky = {wrong_on({0, 1, 2}), wrong_on({})};
  CHECK(held_out.choose(lucky) == 1);
  CHECK(held_out.nested_guesses(lucky) == lucky[0]);

  // Turned copies stay unless they clearly harm, and replace only the classifier that they repeat.
  commands::HeldOut turned = held_out;
  turned.turned_from = 1;
  const commands::Guesses poor = wrong_on({0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(turned.choose({poor, wrong_on({0, 5}), wrong_on({10, 15, 16})}) == 2);
  CHECK(turned.choose({poor, wrong_on({0}), wrong_on({10, 15, 16})}) == 1);
  CHECK(turned.choose({poor, wrong_on({0, 5}), wrong_on({0}), wrong_on({})}) == 2);
  // It is the classifier with the copies that must beat the first.
  CHECK(turned.choose({wrong_on({0, 5, 10}), wrong_on({1, 6, 11}), wrong_on({})}) == 2);
  CHECK(turned.choose({wrong_on({0, 5, 10}), wrong_on({1, 6}), wrong_on({1, 6, 11})}) == 0);

  // Spreading wins a tie, but must lead clearly where it is poor.
  commands::HeldOut spreading = held_out;
  spreading.ends_with_spreading = true;
  CHECK(spreading.choose({wrong_on({0, 5}), wrong_on({10, 15})}) == 1);
  CHECK(spreading.choose({wrong_on({0}), wrong_on({10, 15})}) == 0);
  CHECK(spreading.choose(
            {wrong_on({0, 1, 2, 3, 4, 5, 6, 7}), wrong_on({8, 9, 10, 11, 12, 13, 14})}) == 0);
  CHECK(spreading.choose(
            {wrong_on({0, 1, 2, 3, 4, 5, 6, 7, 8, 9}), wrong_on({0, 1, 2, 3, 4, 5})}) == 1);

  commands::HeldOut unequal{.ends_with_spreading = true};
  commands::Guesses torn;
  for (int image = 0; image < 100; ++image) {
    unequal.labels.push_back(image < 20);
    unequal.groups.push_back(image);
    unequal.folds.push_back(image % 5);
    torn.push_back(image < 65);
  }
  CHECK(unequal.choose({commands::Guesses(100), torn}) == 0);

  // Four shots of one object are one piece of evidence.
  const std::vector<commands::Guesses> close = {wrong_on({0, 1, 2, 3}), wrong_on({10, 15})};
  CHECK(held_out.choose(close) == 1);
  held_out.groups[1] = held_out.groups[2] = held_out.groups[3] = 0;
  CHECK(held_out.choose(close) == 0);
}

}  // namespace swav::test
