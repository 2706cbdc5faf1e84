#include "tests/image/encoders.h"

#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
#include <opencv2/imgcodecs.hpp>
#include <tiffio.h>

#include "tests/support/scratch.h"

namespace swav::test {

using namespace std::string_literals;

std::string exif_with(int orientation, bool big_endian) {
  const char value = static_cast<char>(orientation);
  if (big_endian)
    return "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s + value + "\0\0\0\0\0\0"s;
  return "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s + value + "\0\0\0\0\0\0\0"s;
}

std::string jpeg_file(const image::Image& image, const JpegKind& kind) {
  const bool has_inks = kind.model == JpegKind::cmyk || kind.model == JpegKind::ycck;
  jpeg_error_mgr errors;
  jpeg_compress_struct jpeg{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &buffer, &size);
  jpeg.image_width = image.width;
  jpeg.image_height = image.height;
  jpeg.input_components = has_inks ? 4 : 3;
  jpeg.in_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  if (kind.model == JpegKind::grey) jpeg_set_colorspace(&jpeg, JCS_GRAYSCALE);
  if (kind.model == JpegKind::ycck) jpeg_set_colorspace(&jpeg, JCS_YCCK);
  jpeg.comp_info[0].h_samp_factor = kind.across;
  jpeg.comp_info[0].v_samp_factor = kind.down;
  jpeg.comp_info[3].h_samp_factor = jpeg.comp_info[3].v_samp_factor = 1;
  jpeg_set_quality(&jpeg, kind.quality, TRUE);
  jpeg.restart_interval = kind.restart_interval;
  jpeg.optimize_coding = kind.has_own_codes;
  if (kind.progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  if (!kind.exif.empty()) {
    const std::string marker = "Exif\0\0"s + kind.exif;
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()),
                      marker.size());
  }
  std::string samples = samples_of(image, jpeg.input_components);
  for (size_t i = 0; has_inks && i < samples.size(); i += 4) {
    auto* inks = reinterpret_cast<uint8_t*>(&samples[i]);
    inks[3] = std::max<uint8_t>({inks[0], inks[1], inks[2], 1});
    for (int c = 0; c < 3; ++c) inks[c] = inks[c] * 255 / inks[3];
  }
  for (size_t start = 0; start < samples.size(); start += samples.size() / image.height) {
    auto* row = reinterpret_cast<JSAMPROW>(&samples[start]);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(buffer, buffer + size);
  std::free(buffer);
  return bytes;
}

std::string png_file(int width, int height, std::string samples, const PngKind& kind) {
  std::string bytes;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp self, png_bytep data, size_t count) {
    static_cast<std::string*>(png_get_io_ptr(self))->append(data, data + count);
  };
  png_set_write_fn(png, &bytes, append, [](png_structp) {});
  png_set_IHDR(png, info, width, height, kind.bits, kind.color_type, kind.interlaced, 0, 0);
  if (!kind.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(kind.palette.data()),
                 static_cast<int>(kind.palette.size() / 3));
    const png_byte transparent = 0;
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  if (kind.key) {
    const png_color_16 key{.gray = *kind.key};
    png_set_tRNS(png, info, nullptr, 0, &key);
  }
  std::vector<png_byte> exif(kind.exif.begin(), kind.exif.end());
  if (!exif.empty()) png_set_eXIf_1(png, info, exif.size(), exif.data());
  std::vector<png_bytep> rows(height);
  for (int y = 0; y < height; ++y) {
    rows[y] = reinterpret_cast<png_bytep>(&samples[samples.size() / height * y]);
  }
  png_set_rows(png, info, rows.data());
  png_write_png(png, info, PNG_TRANSFORM_PACKING | PNG_TRANSFORM_SWAP_ENDIAN, nullptr);
  png_destroy_write_struct(&png, &info);
  return bytes;
}

namespace {

void set_tags(TIFF* tiff, int width, int height, const TiffKind& kind) {
  for (const auto& [tag, value] : std::initializer_list<std::pair<uint32_t, int>>{
           {TIFFTAG_IMAGEWIDTH, width},
           {TIFFTAG_IMAGELENGTH, height},
           {TIFFTAG_BITSPERSAMPLE, kind.bits},
           {TIFFTAG_SAMPLESPERPIXEL, kind.channels},
           {TIFFTAG_SAMPLEFORMAT, kind.format},
           {TIFFTAG_PHOTOMETRIC, kind.photometric},
           {TIFFTAG_PLANARCONFIG, kind.planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
           {TIFFTAG_ORIENTATION, kind.orientation},
           {TIFFTAG_COMPRESSION, kind.compression},
           {kind.tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, kind.side}}) {
    TIFFSetField(tiff, tag, value);
  }
  if (kind.tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, kind.side);
  if (kind.depth > 1) {
    for (const uint32_t tag : {TIFFTAG_IMAGEDEPTH, TIFFTAG_TILEDEPTH})
      TIFFSetField(tiff, tag, kind.depth);
  }
  if (!kind.no_data.empty()) {
    static std::string name = "GDAL_NODATA";
    const TIFFFieldInfo field{TIFFTAG_GDAL_NODATA, -1, -1, TIFF_ASCII,
                              FIELD_CUSTOM,        1,  0,  name.data()};
    TIFFMergeFieldInfo(tiff, &field, 1);
    TIFFSetField(tiff, TIFFTAG_GDAL_NODATA, kind.no_data.c_str());
  }
  const uint16_t alpha = kind.last_band;
  if (kind.channels % 2 == 0 && kind.photometric != PHOTOMETRIC_SEPARATED) {
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &alpha);
  }
}

}  // namespace

std::string tiff_file(int width, int height, const std::string& samples, const TiffKind& kind) {
  const int side = kind.side;
  const Scratch scratch;
  TIFF* tiff = TIFFOpen((scratch / "a.tif").c_str(), kind.mode);
  set_tags(tiff, width, height, kind);

  const int planes = kind.planar ? kind.channels : 1;
  const size_t cell = kind.bits / 8 * kind.channels / planes;
  const int piece_width = kind.tiled ? side : width;
  const int across = (width + piece_width - 1) / piece_width;
  const int down = (height + side - 1) / side;
  for (int number = 0; number < planes * down * across; ++number) {
    const int top = number / across % down * side;
    std::string tile;
    for (int y = top; y < top + side && (kind.tiled || y < height); ++y) {
      for (int i = 0; i < piece_width; ++i) {
        const int x = std::min(number % across * side + i, width - 1);
        const int pixel = std::min(y, height - 1) * width + x;
        tile += samples.substr((pixel * planes + number / (across * down)) * cell, cell);
      }
    }
    tile.resize(tile.size() * kind.depth);
    auto write = kind.tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip;
    if (kind.depth > 1) write = TIFFWriteRawTile;
    write(tiff, number, tile.data(), std::ssize(tile));
  }
  TIFFClose(tiff);
  return read_file(scratch / "a.tif");
}

std::string opencv_file(const image::Image& image, const std::string& extension,
                        const std::string& exif) {
  if (!cv::haveImageWriter(extension)) return "";
  std::vector<uint8_t> bgr = image.pixels;
  for (size_t i = 0; i < bgr.size(); i += 3) std::swap(bgr[i], bgr[i + 2]);
  const cv::Mat picture(image.height, image.width, CV_8UC3, bgr.data());
  std::vector<int> settings;
  if (extension == ".avif") settings = {cv::IMWRITE_AVIF_QUALITY, 100};
  std::vector<uint8_t> bytes;
  if (exif.empty()) {
    cv::imencode(extension, picture, bytes, settings);
  } else {
#if CV_VERSION_MINOR >= 12
    const std::vector<std::vector<uint8_t>> blocks = {{exif.begin(), exif.end()}};
    cv::imencodeWithMetadata(extension, picture, {cv::IMAGE_METADATA_EXIF}, blocks, bytes,
                             settings);
#endif
  }
  return {bytes.begin(), bytes.end()};
}

}  // namespace swav::test
