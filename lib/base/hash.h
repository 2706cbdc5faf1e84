#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

struct XXH3_state_s;

namespace swav {

// XXH3-64, whose values are fixed by its specification, so files may store them.
uint64_t hash(std::string_view bytes);

// The same for bytes that arrive in chunks.
class Hasher {
 public:
  Hasher();
  void add(std::string_view bytes);
  uint64_t value() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace swav
