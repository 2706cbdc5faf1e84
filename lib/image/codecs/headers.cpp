#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

using namespace std::string_view_literals;
using std::endian;

// 0 past the end.
uint32_t number_at(std::string_view bytes, uint64_t offset, int size, endian order) {
  if (offset + size > bytes.size()) return 0;
  uint32_t value = 0;
  for (int i = 0; i < size; ++i) {
    value = value << 8 |
            static_cast<uint8_t>(bytes[offset + (order == endian::big ? i : size - 1 - i)]);
  }
  return value;
}

std::string_view after(std::string_view bytes, uint64_t count) {
  return bytes.substr(std::min<uint64_t>(count, bytes.size()));
}

Header bmp_header(std::string_view bytes) {
  const auto at = [&](int offset, int size) {
    return std::abs(int64_t{static_cast<int32_t>(number_at(bytes, offset, size, endian::little))});
  };
  const bool is_os2 = at(14, 4) == 12;
  return is_os2 ? Header{at(18, 2), at(20, 2)} : Header{at(18, 4), at(22, 4)};
}

// Only the extended format has metadata, or room for a size over the limit.
Header webp_header(std::string_view bytes) {
  Header header;
  for (bytes = after(bytes, 12); bytes.size() >= 8;) {
    const uint64_t size = number_at(bytes, 4, 4, endian::little);
    if (bytes.starts_with("VP8X")) {
      header.width = number_at(bytes, 12, 3, endian::little) + 1;
      header.height = number_at(bytes, 15, 3, endian::little) + 1;
    }
    if (bytes.starts_with("EXIF")) header.orientation = exif_orientation(bytes.substr(8, size));
    bytes = after(bytes, 8 + size + size % 2);
  }
  return header;
}

// Calls visit(type, content) for each box of an ISO media file.
template <typename Visit>
void for_each_box(std::string_view bytes, Visit visit) {
  while (true) {
    const uint32_t size = number_at(bytes, 0, 4, endian::big);
    if (size < 8 || size > bytes.size()) return;
    visit(bytes.substr(4, 4), bytes.substr(8, size - 8));
    bytes.remove_prefix(size);
  }
}

std::string_view find_box(std::string_view bytes, std::string_view type) {
  std::string_view found;
  for_each_box(bytes, [&](std::string_view each, std::string_view content) {
    if (each == type) found = content;
  });
  return found;
}

// The properties of all items count together: the picture is the largest, and its tiles and alpha
// plane turn with it.
Header avif_header(std::string_view bytes) {
  Header header;
  uint32_t turns = 0;
  uint32_t mirror = 0;
  const std::string_view items = after(find_box(bytes, "meta"), 4);
  for_each_box(find_box(find_box(items, "iprp"), "ipco"), [&](auto type, auto content) {
    if (type == "ispe") {
      header.width = std::max<int64_t>(header.width, number_at(content, 4, 4, endian::big));
      header.height = std::max<int64_t>(header.height, number_at(content, 8, 4, endian::big));
    }
    if (type == "irot") turns = number_at(content, 0, 1, endian::big) % 4;
    if (type == "imir") mirror = 1 + number_at(content, 0, 1, endian::big) % 2;
  });
  // Quarter turns anticlockwise, then no mirror, top to bottom, or left to right.
  constexpr std::array<std::array<int, 3>, 4> orientations = {
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  header.orientation = orientations[turns][mirror];
  return header;
}

}  // namespace

Header read_header(std::string_view bytes, std::string_view format) {
  if (format == "BMP") return bmp_header(bytes);
  if (format == "WebP") return webp_header(bytes);
  if (format == "AVIF") return avif_header(bytes);
  return {number_at(bytes, 6, 2, endian::little), number_at(bytes, 8, 2, endian::little)};
}

int exif_orientation(std::string_view exif) {
  if (exif.starts_with("Exif\0\0"sv)) exif.remove_prefix(6);
  const endian order = exif.starts_with("II") ? endian::little : endian::big;
  const uint64_t directory = number_at(exif, 4, 4, order);
  const uint32_t entries = number_at(exif, directory, 2, order);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + 12 * i;
    if (number_at(exif, entry, 2, order) != 0x0112) continue;
    const bool is_long = number_at(exif, entry + 2, 2, order) == 4;
    const uint32_t value = number_at(exif, entry + 8, is_long ? 4 : 2, order);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace swav::image
