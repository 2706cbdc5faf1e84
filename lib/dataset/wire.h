#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// The encoding of names and listings: LEB128 numbers, and text after its length.
namespace swav::dataset::wire {

inline void put(std::string& out, uint64_t number) {
  for (; number >= 128; number >>= 7) out += static_cast<char>(number | 128);
  out += static_cast<char>(number);
}

inline void put(std::string& out, std::string_view text) {
  put(out, text.size());
  out += text;
}

inline uint64_t take_number(std::string_view& in) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && !in.empty(); shift += 7) {
    const uint64_t byte = static_cast<uint8_t>(in.front());
    in.remove_prefix(1);
    number |= (byte & 127) << shift;
    if (byte < 128) return number;
  }
  throw InputError("a number is cut off");
}

inline std::string_view take_text(std::string_view& in) {
  const uint64_t size = take_number(in);
  if (size > in.size()) throw InputError("a text is cut off");
  const std::string_view text = in.substr(0, size);
  in.remove_prefix(size);
  return text;
}

}  // namespace swav::dataset::wire
