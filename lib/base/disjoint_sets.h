#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

namespace swav {

// Union-find over the integers in [0, size).
class DisjointSets {
 public:
  explicit DisjointSets(int64_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  // From what firsts() gave.
  explicit DisjointSets(std::vector<int64_t> firsts) : parents_(std::move(firsts)) {}

  void join(int64_t a, int64_t b) {
    a = find(a);
    b = find(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  // The least number in its set.
  int64_t find(int64_t number) {
    while (parents_[number] != number) number = parents_[number] = parents_[parents_[number]];
    return number;
  }

  // find() of every number.
  std::vector<int64_t> firsts() {
    for (int64_t& parent : parents_) parent = parents_[parent];
    return parents_;
  }

 private:
  std::vector<int64_t> parents_;
};

}  // namespace swav
