#include <cstdlib>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

bool is_bmp(std::string_view start) {
  return start.starts_with("BM") && start.size() >= 18 && number_at(start, 15, 3) == 0;
}

Header bmp_header(std::string_view bytes) {
  const auto at = [&](int offset, int size) {
    return std::abs(
        int64_t{static_cast<int32_t>(number_at(bytes, offset, size, std::endian::little))});
  };
  if (const bool is_os2 = at(14, 4) == 12; is_os2) return {at(18, 2), at(20, 2)};
  // Many writers of 32-bit BMPs leave the fourth byte at 0.
  return {.width = at(18, 4),
          .height = at(22, 4),
          .may_have_alpha = at(28, 2) == 32,
          .ignores_zero_alpha = true};
}

}  // namespace

constexpr Format bmp_format{.name = "BMP",
                            .extensions = " bmp dib ",
                            .matches = is_bmp,
                            .read_header = bmp_header,
                            .decode = decode_with_opencv};

}  // namespace swav::image
