#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

bool is_webp(std::string_view start) {
  return start.starts_with("RIFF") && after(start, 8).starts_with("WEBP");
}

// Only the extended format has metadata, or room for a size over the limit.
Header webp_header(std::string_view bytes) {
  Header header{.noise = 8};
  std::string_view exif;
  std::string_view xmp;
  int frames = 0;
  for (bytes = after(bytes, 12); bytes.size() >= 8;) {
    const uint64_t size = number_at(bytes, 4, 4, std::endian::little);
    const std::string_view type = bytes.substr(0, 4);
    if (type == "VP8X") {
      header.width = number_at(bytes, 12, 3, std::endian::little) + 1;
      header.height = number_at(bytes, 15, 3, std::endian::little) + 1;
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

constexpr Format webp_format{.name = "WebP",
                             .extensions = " webp ",
                             .matches = is_webp,
                             .read_header = webp_header,
                             .decode = decode_with_opencv};

}  // namespace swav::image
