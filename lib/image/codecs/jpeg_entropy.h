#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

// The Huffman coding of a sequential JPEG: ITU T.81, annexes C and F.
namespace swav::image::jpeg {

// A scan's bytes without their stuffing and markers.
struct Scan {
  std::vector<uint8_t> bytes;  // padded, so that a block which starts inside can be read whole
  std::vector<size_t> ends;    // of each restart interval
};

// Nothing unless the restart markers are in order and the image's end follows.
std::optional<Scan> unstuff(std::string_view file);

class BitReader {
 public:
  explicit BitReader(const uint8_t* start) : next_(start) {}

  // Leaves at least 56 bits to peek at, which is two codes with their values.
  void refill() {
    uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= __builtin_bswap64(word) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56;
  }

  uint64_t peek() const { return bits_; }  // from the top

  void skip(unsigned count) {
    bits_ <<= count;
    count_ -= count;
  }

  // The first byte of which nothing has been read.
  const uint8_t* position() const { return next_ - count_ / 8; }

 private:
  const uint8_t* next_;
  uint64_t bits_ = 0;
  unsigned count_ = 0;
};

class Huffman {
 public:
  static constexpr int end_of_block = 64;
  static constexpr int bad_code = 128;

  struct Symbol {
    int value;
    int advance;  // along the zigzag order to the value's place, or one of the two above
  };

  // `counts` has the number of codes of each length from 1 to 16.
  Huffman(std::span<const uint8_t, 16> counts, std::span<const uint8_t, 256> symbols, bool is_dc);

  [[gnu::always_inline]] Symbol read(BitReader& reader) const {
    Entry entry = short_codes_[reader.peek() >> (64 - short_length)];
    if (entry.total == 0) [[unlikely]]
      entry = find_long(reader.peek() >> 48);
    const int value = entry.value(reader.peek());
    reader.skip(entry.total);
    return {value, entry.advance};
  }

  static constexpr int short_length = 11;

  // The symbols that the next bits hold whole, values and all. Looking up a code waits for the one
  // before, so two at once take little longer than one.
  struct alignas(8) Pair {
    uint8_t total = 0;  // bits; 0 if they hold none
    std::array<uint8_t, 2> advances{};
    std::array<int16_t, 2> values{};  // A missing second is 0, and advances by 0.
  };
  using Pairs = std::array<Pair, 1 << short_length>;
  Pairs pairs() const;

 private:
  struct Entry {
    uint8_t total = 0;   // bits of the code and its value; 0 if the code is long or bad
    uint8_t length = 0;  // of the code
    uint8_t drop = 63;   // 63 less the value's bits
    uint8_t advance = bad_code;

    // A value that starts with a 0 is negative, and written as its complement.
    int value(uint64_t bits) const {
      const uint64_t rest = bits << length;
      const auto negative = static_cast<uint64_t>(~static_cast<int64_t>(rest) >> 63);
      const uint64_t magnitude = (rest ^ negative) >> 1 >> drop;
      return static_cast<int>((magnitude ^ negative) - negative);
    }
  };
  struct LongCode {
    uint32_t end;  // of the 16-bit numbers that start with it or an earlier code
    Entry entry;
  };

  Entry find_long(uint32_t bits) const;

  std::array<Entry, 1 << short_length> short_codes_;
  std::vector<LongCode> long_codes_;
};

}  // namespace swav::image::jpeg
