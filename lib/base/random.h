#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace swav {

// What a stream of random numbers is for. Runs depend on these values: add, never renumber.
enum class Purpose : uint64_t {
  order = 1,
  augment = 2,
  replacement = 3,
  weights = 4,
  clustering = 5,
  sampling = 6,
  generated_images = 7,
  objects = 8,
  masks = 9,
  drop_path = 10,
};

// A counter-based generator: its n-th number is a pure function of the key and n (SplitMix64), and
// is the same with every compiler and standard library.
class Random {
 public:
  // `place` says which stream of that purpose, for example {epoch, position, crop}.
  Random(uint64_t seed, Purpose purpose, std::initializer_list<uint64_t> place = {});

  uint64_t bits();
  double uniform();  // in [0, 1)
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  bool chance(double probability) { return uniform() < probability; }
  int64_t below(int64_t limit);  // in [0, limit)

  // `count` distinct numbers below `limit` in random order, in memory proportional to `count`.
  std::vector<int64_t> distinct(int64_t count, int64_t limit);

 private:
  uint64_t counter_;
};

// A random order of [0, size) that needs no table: a Feistel network over a power of four,
// applied again until the result is in range.
class Permutation {
 public:
  Permutation(int64_t size, Random random);
  int64_t operator[](int64_t position) const;

 private:
  uint64_t size_;
  int half_bits_;
  std::array<uint64_t, 12> keys_;
};

}  // namespace swav
