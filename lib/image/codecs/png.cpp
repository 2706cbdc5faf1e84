#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include <png.h>

#include "image/codecs/codecs.h"
#include "image/drawing.h"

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
  // Reads the header.
  explicit PngReader(std::string_view bytes) : PngReader() {
    if (!info) throw std::bad_alloc();
    rest = bytes;
    png_set_read_fn(png, &rest, take_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png, info);
    check_size(width(), height());
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail_png,
                                           [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
  std::string_view rest;  // of the file

  int width() const { return static_cast<int>(png_get_image_width(png, info)); }
  int height() const { return static_cast<int>(png_get_image_height(png, info)); }

 private:
  PngReader() = default;  // Delegating to it has the destructor run if the header is damaged.
};

void read_rows(const PngReader& reader, void* pixels) {
  const int passes = png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  const size_t stride = png_get_rowbytes(reader.png, reader.info);
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < reader.height(); ++y) {
      png_read_row(reader.png, static_cast<png_bytep>(pixels) + y * stride, nullptr);
    }
  }
}

// Reads RGBA, and returns the alpha apart.
template <typename Sample>
std::vector<uint8_t> read_with_alpha(const PngReader& reader, std::vector<Sample>& colours) {
  std::vector<uint8_t> alpha(colours.size() / 3);
  std::vector<Sample> all(alpha.size() * 4);
  read_rows(reader, all.data());
  for (size_t i = 0; i < alpha.size(); ++i) {
    std::memcpy(&colours[3 * i], &all[4 * i], 3 * sizeof(Sample));
    alpha[i] = all[4 * i + 3] >> (8 * sizeof(Sample) - 8);
  }
  return alpha;
}

// ImageMagick's form: three lines of heading, then hexadecimal.
std::string raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text = after(text, text.find('\n') + 1);
  std::string bytes;
  for (; text.size() >= 2; text.remove_prefix(text[0] == '\n' ? 1 : 2)) {
    uint8_t byte = 0;
    if (text[0] == '\n') continue;
    std::from_chars(text.begin(), text.begin() + 2, byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

// Metadata may follow the pixels. Damage there is ignored.
int read_orientation(const PngReader& reader) {
  try {
    png_read_end(reader.png, reader.info);
  } catch (const BrokenImage&) {  // NOLINT(bugprone-empty-catch): see above
  }
  png_uint_32 size = 0;
  png_bytep chunk = nullptr;
  png_get_eXIf_1(reader.png, reader.info, &size, &chunk);
  std::string exif(chunk, chunk + size);
  std::string_view xmp;
  png_textp texts = nullptr;
  const int count = png_get_text(reader.png, reader.info, &texts, nullptr);
  for (const png_text& text : std::span(texts, count)) {
    const std::string_view key = text.key;
    if (key == "XML:com.adobe.xmp") xmp = text.text;
    if (key == "Raw profile type exif" && exif.empty()) exif = raw_profile(text.text);
  }
  return orientation_of(exif, xmp);
}

bool is_animated(std::string_view file) {
  for (file = after(file, 8); file.size() >= 12; file = after(file, 12 + number_at(file, 0, 4))) {
    if (file.substr(4, 4) == "fdAT") return true;
  }
  return false;
}

Extras decode_png(const Request& in, Decoded& out) {
  Extras extras{.omitted = {.has_more_frames = is_animated(in.bytes)}};
  PngReader reader(in.bytes);

  const bool has_key = png_get_valid(reader.png, reader.info, PNG_INFO_tRNS) != 0;
  const bool has_alpha = (png_get_color_type(reader.png, reader.info) & PNG_COLOR_MASK_ALPHA) != 0;
  const auto read = [&](auto& colours) {
    if (has_alpha || has_key) {
      extras.alpha = read_with_alpha(reader, colours);
    } else {
      read_rows(reader, colours.data());
    }
  };
  png_set_expand(reader.png);
  png_set_gray_to_rgb(reader.png);
  out.image.reshape(reader.width(), reader.height());
  if (png_get_bit_depth(reader.png, reader.info) == 16) {
    if constexpr (std::endian::native == std::endian::little) png_set_swap(reader.png);
    std::vector<uint16_t> deep(out.image.pixels.size());
    read(deep);
    const bool hides = has_key || (has_alpha && !in.decoding.is_scaled_alone() &&
                                   in.decoding.alpha == Decoding::Alpha::flatten);
    extras.spread = to_8_bits(deep, in.decoding, out.image.pixels.data(),
                              hides ? extras.alpha : std::span<const uint8_t>());
  } else {
    read(out.image.pixels);
  }
  extras.orientation = read_orientation(reader);
  return extras;
}

std::optional<int> decode_png_raster(const Request& in, Raster& out) {
  PngReader reader(in.bytes);
  const bool has_palette = png_get_color_type(reader.png, reader.info) == PNG_COLOR_TYPE_PALETTE;
  const SampleType type{SampleKind::unsigned_integer,
                        std::max<int>(png_get_bit_depth(reader.png, reader.info), 8)};
  int bands = png_get_channels(reader.png, reader.info);
  if (has_palette && in.palette == Palette::colours) {
    png_set_palette_to_rgb(reader.png);
    png_set_strip_alpha(reader.png);
    bands = 3;
  }
  png_set_packing(reader.png);
  if constexpr (std::endian::native == std::endian::little) png_set_swap(reader.png);
  out.reshape(reader.width(), reader.height(), bands, type.name());
  png_colorp colours = nullptr;
  int count = 0;
  if (has_palette && in.palette == Palette::indices)
    png_get_PLTE(reader.png, reader.info, &colours, &count);
  for (const png_color& colour : std::span(colours, count))
    out.palette.push_back({colour.red, colour.green, colour.blue});
  std::vector<uint8_t> samples(out.values.size() * type.bits / 8);
  read_rows(reader, samples.data());
  type.convert({samples.data(), 0, 1, out.values.data(), 1, std::ssize(out.values)});
  return read_orientation(reader);
}

bool is_png(std::string_view start) { return start.starts_with("\x89PNG"); }
bool has_16_bits(std::string_view start) { return number_at(start, 24, 1) == 16; }

}  // namespace

constexpr Format png_format{.name = "PNG",
                            .extensions = " png apng ",
                            .matches = is_png,
                            .decode = decode_png,
                            .decode_raster = decode_png_raster,
                            .may_be_deep = has_16_bits};

std::string encode_mask(std::span<const uint8_t> values, int width, int height,
                        std::array<uint8_t, 3> (*colour_of)(int)) {
  std::array<uint8_t, size_t{3} * 256> colours{};
  for (size_t i = 0; i < 256; ++i)
    std::ranges::copy(colour_of(static_cast<int>(i)), &colours.at(3 * i));
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(width),
                   .height = static_cast<png_uint_32>(height),
                   .format = PNG_FORMAT_RGB_COLORMAP,
                   .colormap_entries = 256};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&header, bytes.data(), &size, 0, values.data(), 0, colours.data()))
    throw Error("cannot encode a mask of {} x {} pixels: {}", width, height, header.message);
  return bytes.erase(size);
}

}  // namespace swav::image
