#include <bit>
#include <cstring>

#include <png.h>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

[[noreturn]] void fail_png(png_structp /*png*/, const char* message) {
  throw BrokenImage("damaged PNG: {}", message);
}

void take_bytes(png_structp png, png_bytep to, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) fail_png(png, "the data ends before the picture does");
  std::memcpy(to, rest.data(), count);
  rest.remove_prefix(count);
}

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail_png,
                                           [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

void read_rows(const PngReader& reader, void* pixels) {
  const int passes = png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  const size_t stride = png_get_rowbytes(reader.png, reader.info);
  for (int pass = 0; pass < passes; ++pass) {
    for (size_t y = 0; y < png_get_image_height(reader.png, reader.info); ++y) {
      png_read_row(reader.png, static_cast<png_bytep>(pixels) + y * stride, nullptr);
    }
  }
}

// EXIF may follow the pixels. Damage there costs the picture nothing.
int orientation_of(const PngReader& reader) {
  try {
    png_read_end(reader.png, reader.info);
  } catch (const BrokenImage&) {  // NOLINT(bugprone-empty-catch): see above
  }
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(reader.png, reader.info, &size, &exif);
  return exif_orientation({reinterpret_cast<const char*>(exif), size});
}

}  // namespace

int decode_png(std::string_view bytes, Image& out) {
  const PngReader reader;
  if (!reader.info) throw std::bad_alloc();
  png_set_read_fn(reader.png, &bytes, take_bytes);
  png_set_user_limits(reader.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(reader.png, reader.info);
  const png_uint_32 width = png_get_image_width(reader.png, reader.info);
  const png_uint_32 height = png_get_image_height(reader.png, reader.info);
  check_size(width, height);

  png_set_expand(reader.png);
  png_set_strip_alpha(reader.png);
  png_set_gray_to_rgb(reader.png);
  out.reshape(static_cast<int>(width), static_cast<int>(height));
  if (png_get_bit_depth(reader.png, reader.info) == 16) {
    if constexpr (std::endian::native == std::endian::little) png_set_swap(reader.png);
    std::vector<uint16_t> deep(out.pixels.size());
    read_rows(reader, deep.data());
    narrow(deep, out.pixels.data());
  } else {
    read_rows(reader, out.pixels.data());
  }
  return orientation_of(reader);
}

}  // namespace swav::image
