#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

namespace swav::dataset {

// Millions of paths in little memory. Each is stored as how much it shares with the one before and
// the rest, in blocks that start afresh so that any can be found quickly.
class NameList {
 public:
  int64_t size() const { return size_; }
  std::string operator[](int64_t index) const;
  void append(std::string_view name);

  // Of the names in order.
  uint64_t hash() const { return hash_; }

  // Appends every name to `out`, and reads them back from the front of `in`.
  void save(std::string& out) const;
  static NameList load(std::string_view& in);

 private:
  static constexpr int64_t block_size = 32;

  std::deque<std::string> blocks_;
  std::string last_;
  int64_t size_ = 0;
  uint64_t hash_ = 0;
};

}  // namespace swav::dataset
