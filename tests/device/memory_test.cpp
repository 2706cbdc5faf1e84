#include "device/memory.h"

#include <algorithm>

#include <catch2/catch_test_macros.hpp>

#include "base/random.h"

namespace swav::device {

TEST_CASE("blocks never overlap, and merge again when freed") {
  constexpr size_t region = 1 << 22;
  Arena arena(region);
  void* first = arena.allocate(region);
  arena.release(first);

  Random random(1, Purpose::sampling);
  std::vector<std::span<char>> blocks(30);
  for (int round = 0; round < 3000; ++round) {
    const int64_t which = random.below(std::ssize(blocks));
    std::span<char>& block = blocks[which];
    REQUIRE(std::ranges::count(block, which) == std::ssize(block));
    if (!block.empty()) arena.release(block.data());
    const size_t bytes = 1 + random.below(2000);
    block = {static_cast<char*>(arena.allocate(bytes)), bytes};
    REQUIRE(reinterpret_cast<uintptr_t>(block.data()) % 64 == 0);
    std::ranges::fill(block, which);
  }
  for (const std::span<char> block : blocks) arena.release(block.data());
  CHECK(arena.allocate(region) == first);
}

TEST_CASE("a block may be larger than a region, but not than the machine") {
  Arena arena(4096);
  std::fill_n(static_cast<char*>(arena.allocate(100'000)), 100'000, 1);
  CHECK_THROWS_AS(arena.allocate(size_t{1} << 60), std::bad_alloc);
}

}  // namespace swav::device
