#include "image/codecs/jpeg_entropy.h"

#include <algorithm>

namespace swav::image::jpeg {

std::optional<Scan> unstuff(std::string_view file) {
  constexpr uint8_t first_restart = 0xd0;
  constexpr uint8_t end_of_image = 0xd9;
  constexpr size_t padding = 256;  // 64 values of 27 bits, and what the reader looks ahead
  Scan scan;
  scan.bytes.reserve(file.size() + padding);
  for (size_t at = file.find('\xff'); at < file.size() - 1 && !file.empty();
       at = file.find('\xff')) {
    const auto* start = reinterpret_cast<const uint8_t*>(file.data());
    const uint8_t marker = start[at + 1];
    scan.bytes.insert(scan.bytes.end(), start, start + at + (marker == 0 ? 1 : 0));
    file.remove_prefix(at + 2);
    if (marker == 0) continue;
    const bool is_next_restart = marker == first_restart + scan.ends.size() % 8;
    scan.ends.push_back(scan.bytes.size());
    if (is_next_restart) continue;
    if (marker != end_of_image) break;
    scan.bytes.resize(scan.bytes.size() + padding);
    return scan;
  }
  return std::nullopt;
}

Huffman::Huffman(std::span<const uint8_t, 16> counts, std::span<const uint8_t, 256> symbols,
                 bool is_dc) {
  constexpr int max_value_bits = 11;
  constexpr int sixteen_zeros = 0xf0;
  uint32_t end = 0;
  for (size_t length = 1, index = 0; length <= counts.size(); ++length) {
    for (int i = 0; i < counts[length - 1]; ++i, ++index) {
      const uint32_t begin = end;
      end += 1U << (16 - length);
      if (index >= symbols.size() || end > 1U << 16) return;
      const int symbol = symbols[index];
      const int bits = is_dc ? symbol : symbol % 16;
      Entry entry;
      if (bits <= max_value_bits) {
        const bool is_end = !is_dc && bits == 0 && symbol != sixteen_zeros;
        entry = {static_cast<uint8_t>(length + bits), static_cast<uint8_t>(length),
                 static_cast<uint8_t>(63 - bits),
                 static_cast<uint8_t>(is_end ? end_of_block : symbol / 16 + 1)};
      }
      if (length <= short_length) {
        std::fill_n(short_codes_.begin() + (begin >> (16 - short_length)),
                    1 << (short_length - length), entry);
      }
      if (length > short_length || entry.total == 0) long_codes_.push_back({end, entry});
    }
  }
}

Huffman::Pairs Huffman::pairs() const {
  Pairs all;
  for (uint64_t index = 0; index < all.size(); ++index) {
    Pair& pair = all[index];
    for (int i = 0; i < 2 && pair.advances[0] != end_of_block; ++i) {
      const uint64_t bits = index << (64 - short_length) << pair.total;
      const Entry entry = short_codes_[bits >> (64 - short_length)];
      if (entry.total == 0 || pair.total + entry.total > short_length) break;
      pair.total += entry.total;
      pair.advances[i] = entry.advance;
      pair.values[i] = static_cast<int16_t>(entry.value(bits));
    }
  }
  return all;
}

Huffman::Entry Huffman::find_long(uint32_t bits) const {
  const auto found = std::ranges::upper_bound(long_codes_, bits, {}, &LongCode::end);
  return found == long_codes_.end() ? Entry() : found->entry;
}

}  // namespace swav::image::jpeg
