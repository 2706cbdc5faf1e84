#include "eval/metrics/coco.h"

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

namespace swav::test {

TEST_CASE("COCO's twelve metrics have their worked values") {
  const std::vector<dataset::Box> truth = {
      {0, 0, 20, 20, 0, 400}, {50, 50, 40, 40, 0, 1600}, {100, 100, 100, 100, 0, 10'000, true}};
  eval::CocoScores scores(1);
  scores.add(0, truth,
             {{{110, 110, 10, 10}, 0.9},
              {{0, 0, 20, 20}, 0.8},
              {{0, 100, 50, 50}, 0.7},
              {{50, 50, 40, 29}, 0.6}});
  const std::array<double, 12> got = scores.metrics().all;
  for (size_t i = 0;
       const double want : {0.66997, 0.83498, 0.50495, 1., 0.25, -1., 0., 0.75, 0.75, 1., 0.5, -1.})
    CHECK(got.at(i++) == Catch::Approx(want).margin(1e-5));
}

}  // namespace swav::test
