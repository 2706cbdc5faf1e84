#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

struct XXH3_state_s;

namespace swav {

// XXH3-64, whose values are fixed by its specification, so files may store them.
uint64_t hash(std::string_view bytes);

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

// The same hash for bytes that arrive in chunks.
class Hasher {
 public:
  Hasher();
  void add(std::string_view bytes);
  uint64_t value() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace swav
