#include "base/random.h"

#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

namespace swav {
namespace {

constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

uint64_t mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

uint64_t absorb(uint64_t key, uint64_t part) { return mix(mix(key + golden_ratio) ^ part); }

}  // namespace

Random::Random(uint64_t seed, Purpose purpose, std::initializer_list<uint64_t> place)
    : counter_(absorb(seed, static_cast<uint64_t>(purpose))) {
  for (const uint64_t part : place) counter_ = absorb(counter_, part);
}

uint64_t Random::bits() { return mix(counter_ += golden_ratio); }

double Random::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

int64_t Random::below(int64_t limit) {
  return static_cast<int64_t>((static_cast<__uint128_t>(bits()) * limit) >> 64);
}

std::vector<int64_t> Random::distinct(int64_t count, int64_t limit) {
  // A Fisher-Yates shuffle that stores only the places it has touched.
  std::unordered_map<int64_t, int64_t> moved;
  const auto at = [&](int64_t place) { return moved.try_emplace(place, place).first->second; };
  std::vector<int64_t> chosen(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t other = i + below(limit - i);
    chosen[i] = at(other);
    moved[other] = at(i);
  }
  return chosen;
}

Permutation::Permutation(int64_t size, Random random)
    : size_(size), half_bits_(std::max<int>(3, (std::bit_width(size_ - 1) + 1) / 2)) {
  for (uint64_t& key : keys_) key = random.bits();
}

int64_t Permutation::operator[](int64_t position) const {
  const uint64_t mask = (uint64_t{1} << half_bits_) - 1;
  uint64_t value = position;
  do {
    uint64_t left = value >> half_bits_;
    uint64_t right = value & mask;
    for (const uint64_t key : keys_) {
      uint64_t noise = (right ^ key) * 0xbf58476d1ce4e5b9;
      noise = (noise ^ (noise >> 32)) * 0x94d049bb133111eb;
      left = std::exchange(right, left ^ (noise >> (64 - half_bits_)));
    }
    value = (left << half_bits_) | right;
  } while (value >= size_);
  return static_cast<int64_t>(value);
}

}  // namespace swav
