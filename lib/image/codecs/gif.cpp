#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

bool is_gif(std::string_view start) {
  return start.starts_with("GIF87a") || start.starts_with("GIF89a");
}

Header gif_header(std::string_view bytes) {
  Header header;
  header.width = number_at(bytes, 6, 2, std::endian::little);
  header.height = number_at(bytes, 8, 2, std::endian::little);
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

}  // namespace

constexpr Format gif_format{.name = "GIF",
                            .extensions = " gif ",
                            .matches = is_gif,
                            .read_header = gif_header,
                            .decode = decode_with_opencv};

}  // namespace swav::image
