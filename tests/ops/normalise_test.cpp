#include "ops/normalise.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "each_body.h"
#include "tests/support/tensors.h"

namespace swav::test {

TEST_CASE("normalising gives channels-last values to within one rounding") {
  const EachBody body;
  const auto [type, tolerance] = GENERATE(
      std::pair(at::kFloat, 1e-6), std::pair(at::kBFloat16, 8e-3), std::pair(at::kHalf, 1e-3));
  const auto [height, width, offset] =
      GENERATE(std::tuple(3, 5, 0), std::tuple(8, 8, 1), std::tuple(104, 160, 0));
  CAPTURE(type, height, width, offset);
  const at::Tensor pixels = uniform({2, height, width, 3}, 0, 255).round();
  const std::array mean{0.485, 0.456, 0.406};
  const std::array stddev{0.228, 0.224, 0.225};
  const at::Tensor got =
      ops::normalise(body.place(pixels.to(at::kByte), offset), mean, stddev, type);
  CHECK(got.scalar_type() == type);
  CHECK(got.is_contiguous(at::MemoryFormat::ChannelsLast));
  for (int channel = 0; channel < 3; ++channel) {
    const at::Tensor want =
        pixels.select(3, channel).div(255).sub(mean[channel]).div(stddev[channel]);
    CHECK(max_error(got.select(1, channel), want) < tolerance);
  }
}

}  // namespace swav::test
