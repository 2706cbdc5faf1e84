#include "kernels/image/filter.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/image/targets.h"

namespace swav::test {

using kernels::Filter;
using Bytes = std::vector<uint8_t>;

TEST_CASE("filtered rows are rounded weighted sums, and nothing else is written") {
  const int width = GENERATE(1, 15, 16, 33, 64, 131);
  Filter filter;
  SECTION("shrinking") { filter.set_resize({.length = 40, .resized = 7, .reversed = true}); }
  SECTION("a part of an enlargement") { filter.set_resize({40, 90, 31, 12}); }
  SECTION("blurring") { filter.set_blur(20, 1.7); }

  const int stride = width + 3;
  const Bytes in = random_bytes((filter.inputs() - 1) * stride + width);
  Bytes expected(filter.outputs() * stride, 7);
  for (int row = 0; row < filter.outputs(); ++row) {
    for (int x = 0; x < width; ++x) {
      uint32_t sum = 1 << (Filter::weight_bits - 1);
      for (const auto& [a, b, weights] : filter.taps(row)) {
        sum += in.at(a * stride + x) * (weights & 0xffff) + in.at(b * stride + x) * (weights >> 16);
      }
      expected[row * stride + x] = sum >> Filter::weight_bits;
    }
  }
  on_every_target([&] {
    Bytes out(expected.size(), 7);
    filter_rows(filter, in.data(), stride, out.data(), stride, width);
    CHECK(out == expected);
  });
}

TEST_CASE("transposing moves every byte, and nothing else is written") {
  const int rows = GENERATE(1, 16, 37);
  const int width = GENERATE(3, 16, 50);
  const Bytes in = random_bytes(rows * width);
  Bytes expected(width * (rows + 2), 7);
  for (int i = 0; i < rows * width; ++i) expected[i % width * (rows + 2) + i / width] = in[i];
  on_every_target([&] {
    Bytes out(expected.size(), 7);
    kernels::transpose(in.data(), width, out.data(), rows + 2, rows, width);
    CHECK(out == expected);
  });
}

}  // namespace swav::test
