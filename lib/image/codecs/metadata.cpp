// Numbers in headers, and the EXIF and XMP blocks that several formats share.

#include <algorithm>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

using namespace std::string_view_literals;
using std::endian;

// The first directory of a block in TIFF's layout, as EXIF and a multi-picture index have.
struct Directory {
  std::string_view block;

  uint64_t number(uint64_t offset, int size) const {
    return number_at(block, offset, size, block.starts_with("II") ? endian::little : endian::big);
  }

  // The tag's value if that is one number, or else the offset of its values.
  std::optional<uint64_t> find(uint16_t tag) const {
    const uint64_t start = number(4, 4);
    for (uint64_t i = 0; i < number(start, 2); ++i) {
      const uint64_t entry = start + 2 + 12 * i;
      if (number(entry, 2) == tag) return number(entry + 8, number(entry + 2, 2) == 3 ? 2 : 4);
    }
    return std::nullopt;
  }
};

// From an attribute or an element.
uint64_t xmp_orientation(std::string_view xmp) {
  constexpr std::string_view name = "tiff:Orientation";
  const size_t start = xmp.find(name);
  if (start == std::string_view::npos) return 1;
  const size_t digit = xmp.find_first_not_of("=\"'> \t\r\n", start + name.size());
  return number_at(after(xmp, digit), 0, 1) - '0';
}

}  // namespace

uint64_t number_at(std::string_view bytes, uint64_t offset, int size, endian order) {
  if (offset + size > bytes.size()) return 0;
  uint64_t value = 0;
  for (int i = 0; i < size; ++i) {
    value = value << 8 |
            static_cast<uint8_t>(bytes[offset + (order == endian::big ? i : size - 1 - i)]);
  }
  return value;
}

std::string_view after(std::string_view bytes, uint64_t count) {
  return bytes.substr(std::min<uint64_t>(count, bytes.size()));
}

int orientation_of(std::string_view exif, std::string_view xmp) {
  if (exif.starts_with("Exif\0\0"sv)) exif.remove_prefix(6);
  const uint64_t value = Directory{exif}.find(0x0112).value_or(xmp_orientation(xmp));
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

bool lists_more_pictures(std::string_view index) {
  constexpr uint64_t preview = 1;
  const Directory directory{index};
  const uint64_t count = std::min(directory.find(0xb001).value_or(0), index.size() / 16);
  const uint64_t entries = directory.find(0xb002).value_or(0);
  for (uint64_t i = 1; i < count; ++i) {
    if ((directory.number(entries + 16 * i, 4) >> 16 & 255) != preview) return true;
  }
  return false;
}

}  // namespace swav::image
