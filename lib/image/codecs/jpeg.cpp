#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include <jpeglib.h>
// jerror.h needs the settings that jpeglib.h has read.
#include <jerror.h>

#include "image/codecs/codecs.h"
#include "image/codecs/jpeg_reduced.h"

namespace swav::image {
namespace {

[[noreturn]] void fail_jpeg(j_common_ptr jpeg) {
  std::array<char, JMSG_LENGTH_MAX> message;
  jpeg->err->format_message(jpeg, message.data());
  throw BrokenImage("damaged JPEG: {}", message.data());
}

// libjpeg only warns when it makes up pixels, and also warns about harmless oddities.
void handle_warning(j_common_ptr common, int /*level*/) {
  const auto* jpeg = reinterpret_cast<j_decompress_ptr>(common);
  switch (jpeg->err->msg_code) {
    case JWRN_JPEG_EOF:
      // One Huffman scan that lacks only its end marker is whole. If not, JWRN_HIT_MARKER follows.
      if (jpeg->output_height > 0 && !jpeg->progressive_mode && !jpeg->arith_code &&
          jpeg->comps_in_scan == jpeg->num_components) {
        return;
      }
      [[fallthrough]];
    case JWRN_HIT_MARKER:
      throw BrokenImage("damaged JPEG: the data ends before the picture does");
    case JWRN_HUFF_BAD_CODE:
    case JWRN_MUST_RESYNC:
      fail_jpeg(common);
    default:
      return;
  }
}

// What follows `prefix` in the first saved marker that starts with it.
std::string_view find_marker(const jpeg_decompress_struct& jpeg, std::string_view prefix) {
  for (const auto* marker = jpeg.marker_list; marker; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(prefix)) return data.substr(prefix.size());
  }
  return {};
}

Extras extras_of(const jpeg_decompress_struct& jpeg) {
  using namespace std::string_view_literals;
  return {.orientation = orientation_of(find_marker(jpeg, "Exif\0\0"sv),
                                        find_marker(jpeg, "http://ns.adobe.com/xap/1.0/")),
          .omitted = {.has_more_frames = lists_more_pictures(find_marker(jpeg, "MPF\0"sv))}};
}

template <typename Sample>
void read_rows(jpeg_decompress_struct& jpeg, Sample* pixels, auto read) {
  const size_t stride = size_t{jpeg.output_width} * jpeg.output_components;
  std::array<Sample*, 16> rows;
  while (jpeg.output_scanline < jpeg.output_height) {
    const size_t count = std::min<size_t>(rows.size(), jpeg.output_height - jpeg.output_scanline);
    for (size_t i = 0; i < count; ++i) rows[i] = pixels + (jpeg.output_scanline + i) * stride;
    read(&jpeg, rows.data(), count);
  }
}

void read_samples(jpeg_decompress_struct& jpeg, std::vector<uint8_t>& samples) {
#if LIBJPEG_TURBO_VERSION_NUMBER >= 3000000
  if (jpeg.data_precision == 12) {
    std::vector<J12SAMPLE> deep(samples.size());
    read_rows(jpeg, deep.data(), jpeg12_read_scanlines);
    std::ranges::transform(deep, samples.begin(), [](int sample) { return sample >> 4; });
    return;
  }
#endif
  read_rows(jpeg, samples.data(), jpeg_read_scanlines);
}

// JPEG stores CMYK inverted, following Photoshop: 255 is no ink.
void read_cmyk(jpeg_decompress_struct& jpeg, Image& out) {
  std::vector<uint8_t> inks(out.pixels.size() / 3 * 4);
  read_samples(jpeg, inks);
  for (size_t i = 0; i < inks.size() / 4; ++i) {
    for (size_t c = 0; c < 3; ++c) {
      out.pixels[3 * i + c] = (inks[4 * i + c] * inks[4 * i + 3] + 127) / 255;
    }
  }
}

// libjpeg's state, which throws BrokenImage.
class Decompressor {
 public:
  explicit Decompressor(std::string_view bytes) {
    jpeg.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail_jpeg;
    errors_.emit_message = handle_warning;
    jpeg_create_decompress(&jpeg);
    owner_.reset(&jpeg);
    jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  }

  jpeg_decompress_struct jpeg{};

 private:
  jpeg_error_mgr errors_{};
  std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner_{
      nullptr, jpeg_destroy_decompress};
};

template <typename Sample>
void discard_rows(jpeg_decompress_struct& jpeg, auto read) {
  std::vector<Sample> row(size_t{jpeg.output_width} * jpeg.output_components);
  for (Sample* start = row.data(); jpeg.output_scanline < jpeg.output_height;)
    read(&jpeg, &start, 1);
}

Extras decode_jpeg(const Request& in, Decoded& out) {
  Decompressor decompressor(in.bytes);
  jpeg_decompress_struct& jpeg = decompressor.jpeg;
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 2, 1024);  // enough for the index of pictures
  jpeg_read_header(&jpeg, TRUE);
  check_size(jpeg.image_width, jpeg.image_height);

  out.is_reducible = true;
  out.full_width = static_cast<int>(jpeg.image_width);
  out.full_height = static_cast<int>(jpeg.image_height);
  out.reduction = in.need.reduction(out.full_width, out.full_height);
  if (jpeg::decode_reduced(jpeg, out.reduction, out.image)) return extras_of(jpeg);
  jpeg.scale_num = 1;
  jpeg.scale_denom = out.reduction;
  const bool is_cmyk = jpeg.out_color_space == JCS_CMYK;
  if (!is_cmyk) jpeg.out_color_space = JCS_RGB;
  jpeg_start_decompress(&jpeg);
  out.image.reshape(static_cast<int>(jpeg.output_width), static_cast<int>(jpeg.output_height));
  if (is_cmyk) {
    read_cmyk(jpeg, out.image);
  } else {
    read_samples(jpeg, out.image.pixels);
  }
  return extras_of(jpeg);
}

bool is_jpeg(std::string_view start) { return start.starts_with("\xff\xd8\xff"); }

}  // namespace

void require_whole_jpeg(std::string_view bytes) {
  Decompressor decompressor(bytes);
  jpeg_decompress_struct& jpeg = decompressor.jpeg;
  try {
    jpeg_read_header(&jpeg, TRUE);
  } catch (const BrokenImage&) {
    return;
  }
  check_size(jpeg.image_width, jpeg.image_height);
  jpeg.out_color_space = jpeg.jpeg_color_space;
  jpeg.scale_denom = 8;  // The least work. Lossless streams ignore it.
  jpeg_start_decompress(&jpeg);
#if LIBJPEG_TURBO_VERSION_NUMBER >= 3000000
  if (jpeg.data_precision > 12) {
    discard_rows<J16SAMPLE>(jpeg, jpeg16_read_scanlines);
  } else if (jpeg.data_precision > 8) {
    discard_rows<J12SAMPLE>(jpeg, jpeg12_read_scanlines);
  }
#endif
  if (jpeg.data_precision <= 8) discard_rows<JSAMPLE>(jpeg, jpeg_read_scanlines);
}

constexpr Format jpeg_format{.name = "JPEG",
                             .extensions = " jpg jpeg jpe jfif jif mpo ",
                             .matches = is_jpeg,
                             .decode = decode_jpeg};

}  // namespace swav::image
