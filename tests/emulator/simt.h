#pragma once

#include <functional>
#include <optional>

// A GPU on one host thread. Blocks run one after another in a random order. A block's threads are
// fibers, each of which runs until it has to wait, and a warp gets as far ahead as the barriers let
// it. The order comes from the test program's --rng-seed.

namespace swav::test::simt {

struct Extent {
  unsigned x, y, z;

  explicit Extent(unsigned width = 1, unsigned height = 1, unsigned depth = 1)
      : x(width), y(height), z(depth) {}
};

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
inline Extent gridDim;
inline Extent blockIdx;
inline Extent threadIdx;
// NOLINTEND(readability-identifier-naming)

// While it has a value, launches are counted in it and not run.
inline std::optional<int> dry_launches;
inline int launches = 0;  // that have run

// Throws for a geometry that CUDA would refuse, or if some threads never join the others at a wait.
void run(Extent blocks, int threads, const std::function<void()>& kernel);

void wait_for_block();

// The value of the lane whose index differs from this one's in the bits of `distance`.
float exchange_in_warp(float value, int distance);

}  // namespace swav::test::simt
