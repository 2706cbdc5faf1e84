#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

// The fields of a protocol buffer message, which is its fields joined.
namespace swav::formats::protobuf {

static_assert(std::endian::native == std::endian::little);

template <typename T>
std::string fixed(T value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string integer(int field, uint64_t value) { return varint(field << 3) + varint(value); }
inline std::string floating(int field, double value) {
  return varint(field << 3 | 1) + fixed(value);
}
inline std::string floating(int field, float value) {
  return varint(field << 3 | 5) + fixed(value);
}

// Text, bytes or another message.
inline std::string nested(int field, std::string_view bytes) {
  return (varint(field << 3 | 2) + varint(bytes.size())).append(bytes);
}

}  // namespace swav::formats::protobuf
