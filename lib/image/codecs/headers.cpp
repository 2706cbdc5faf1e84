#include <algorithm>
#include <cstdlib>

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

Header bmp_header(std::string_view bytes) {
  const auto at = [&](int offset, int size) {
    return std::abs(int64_t{static_cast<int32_t>(number_at(bytes, offset, size, endian::little))});
  };
  if (const bool is_os2 = at(14, 4) == 12; is_os2) return {at(18, 2), at(20, 2)};
  return {.width = at(18, 4), .height = at(22, 4), .may_have_alpha = at(28, 2) == 32};
}

Header gif_header(std::string_view bytes) {
  Header header;
  header.width = number_at(bytes, 6, 2, endian::little);
  header.height = number_at(bytes, 8, 2, endian::little);
  // Passes `size` bytes and the palette, if any, that the byte at `flags` announces.
  const auto pass_palette = [&](int size, int flags) {
    const uint64_t bits = number_at(bytes, flags, 1);
    const std::string_view palette = after(bytes, size).substr(0, bits < 128 ? 0 : 6 << bits % 8);
    bytes = after(bytes, size + palette.size());
    return palette;
  };
  const auto pass_blocks = [&](int lead) {
    bytes = after(bytes, lead);
    while (const uint64_t size = number_at(bytes, 0, 1)) bytes = after(bytes, 1 + size);
    bytes = after(bytes, 1);
  };
  const std::string_view shared = pass_palette(13, 10);
  uint64_t clear = 256;
  for (; bytes.starts_with('!'); pass_blocks(2)) {
    if (bytes.starts_with("!\xf9") && number_at(bytes, 3, 1) % 2 == 1)
      clear = number_at(bytes, 6, 1);
  }
  const std::string_view own = pass_palette(10, 9);
  header.clear_colour = after(own.empty() ? shared : own, 3 * clear).substr(0, 3);
  header.may_have_alpha = clear < 256;
  pass_blocks(1);
  while (bytes.starts_with('!')) pass_blocks(2);
  header.has_more_frames = bytes.starts_with(',');
  return header;
}

// Only the extended format has metadata, or room for a size over the limit.
Header webp_header(std::string_view bytes) {
  Header header;
  std::string_view exif;
  std::string_view xmp;
  int frames = 0;
  for (bytes = after(bytes, 12); bytes.size() >= 8;) {
    const uint64_t size = number_at(bytes, 4, 4, endian::little);
    const std::string_view type = bytes.substr(0, 4);
    if (type == "VP8X") {
      header.width = number_at(bytes, 12, 3, endian::little) + 1;
      header.height = number_at(bytes, 15, 3, endian::little) + 1;
    }
    if (type == "EXIF") exif = bytes.substr(8, size);
    if (type == "XMP ") xmp = bytes.substr(8, size);
    if (type == "ANMF") ++frames;
    header.may_have_alpha |= type == "ALPH" || type == "VP8L" || type == "ANMF";
    bytes = after(bytes, 8 + size + size % 2);
  }
  header.orientation = orientation_of(exif, xmp);
  header.has_more_frames = frames > 1;
  return header;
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

Header read_header(std::string_view bytes, std::string_view format) {
  if (format == "BMP") return bmp_header(bytes);
  if (format == "WebP") return webp_header(bytes);
  return format == "AVIF" ? avif_header(bytes) : gif_header(bytes);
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
