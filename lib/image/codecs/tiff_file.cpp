#include "image/codecs/tiff_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tuple>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

using SampleReader = float (*)(const uint8_t* row, int64_t index, int bits);

template <typename T>
float plain_sample(const uint8_t* row, int64_t index, int /*bits*/) {
  T value;
  std::memcpy(&value, row + index * sizeof(T), sizeof(T));
  return static_cast<float>(value);
}

float packed_sample(const uint8_t* row, int64_t index, int bits) {
  int value = 0;
  for (int64_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
    value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
  }
  return static_cast<float>(value);
}

float half_sample(const uint8_t* row, int64_t index, int bits) {
  const int half = static_cast<int>(plain_sample<uint16_t>(row, index, bits));
  const int exponent = half >> 10 & 31;
  if (exponent == 31) return NAN;
  const int digits = (half & 1023) + (exponent > 0 ? 1024 : 0);
  return std::ldexp(static_cast<float>(half >> 15 ? -digits : digits), std::max(exponent, 1) - 25);
}

SampleReader sample_reader(int format, int bits) {
  constexpr std::array<std::tuple<int, int, SampleReader>, 11> readers = {{
      {SAMPLEFORMAT_UINT, 8, plain_sample<uint8_t>},
      {SAMPLEFORMAT_UINT, 16, plain_sample<uint16_t>},
      {SAMPLEFORMAT_UINT, 32, plain_sample<uint32_t>},
      {SAMPLEFORMAT_UINT, 64, plain_sample<uint64_t>},
      {SAMPLEFORMAT_INT, 8, plain_sample<int8_t>},
      {SAMPLEFORMAT_INT, 16, plain_sample<int16_t>},
      {SAMPLEFORMAT_INT, 32, plain_sample<int32_t>},
      {SAMPLEFORMAT_INT, 64, plain_sample<int64_t>},
      {SAMPLEFORMAT_IEEEFP, 16, half_sample},
      {SAMPLEFORMAT_IEEEFP, 32, plain_sample<float>},
      {SAMPLEFORMAT_IEEEFP, 64, plain_sample<double>},
  }};
  for (const auto& [its_format, its_bits, reader] : readers) {
    if (its_format == format && its_bits == bits) return reader;
  }
  if (format == SAMPLEFORMAT_UINT && bits < 16) return packed_sample;
  throw BrokenImage("a TIFF with {}-bit samples of format {} cannot be read", bits, format);
}

}  // namespace

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes) {
  const auto size = [](thandle_t handle) -> toff_t { return self(handle).bytes_.size(); };
  const auto read = [](thandle_t handle, void* to, tmsize_t count) {
    TiffFile& file = self(handle);
    const size_t copied = after(file.bytes_, file.position_).copy(static_cast<char*>(to), count);
    file.position_ += copied;
    return static_cast<tmsize_t>(copied);
  };
  const auto seek = [](thandle_t handle, toff_t offset, int whence) {
    if (whence == SEEK_CUR) offset += self(handle).position_;
    if (whence == SEEK_END) offset += self(handle).bytes_.size();
    return self(handle).position_ = offset;
  };
  const auto keep_error = [](TIFF*, void* handle, const char*, const char* format, va_list values) {
    std::vsnprintf(self(handle).error_.data(), self(handle).error_.size(), format, values);
    return 1;
  };
  TIFFOpenOptions* options = TIFFOpenOptionsAlloc();
  TIFFOpenOptionsSetMaxSingleMemAlloc(options, max_image_bytes);
  TIFFOpenOptionsSetErrorHandlerExtR(options, keep_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options, [](auto...) { return 1; }, nullptr);
  tiff_.reset(TIFFClientOpenExt(
      "file", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; }, seek,
      [](thandle_t) { return 0; }, size, nullptr, nullptr, options));
  TIFFOpenOptionsFree(options);
  require(tiff_ != nullptr);
}

void TiffFile::require(bool is_sound) const {
  if (!is_sound) throw BrokenImage("damaged or unusual TIFF: {}", error_.data());
}

// A tag that libtiff does not know as a string comes with its length.
std::string_view TiffFile::text(uint32_t tag) const {
  const TIFFField* kind = TIFFFindField(get(), tag, TIFF_ANY);
  uint32_t size = 0;
  const char* start = nullptr;
  if (!kind || TIFFFieldSetGetSize(kind) > 1) return {};
  if (TIFFFieldPassCount(kind)) {
    return TIFFGetField(get(), tag, &size, &start) ? std::string_view(start, size) : "";
  }
  return TIFFGetField(get(), tag, &start) && start ? start : "";
}

std::span<const uint16_t> TiffFile::extra_samples() const {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return {kinds, count};
}

std::optional<float> TiffFile::no_data() const {
  const std::string declared(text(TIFFTAG_GDAL_NODATA));
  char* end = nullptr;
  const auto value = static_cast<float>(std::strtod(declared.c_str(), &end));
  if (end == declared.c_str()) return std::nullopt;
  if (field(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_IEEEFP || field(TIFFTAG_BITSPERSAMPLE) != 16)
    return value;
  // A half has 11 digits, so it holds -9999 as -10000.
  int exponent = 0;
  const float digits = std::nearbyint(std::ldexp(std::frexp(value, &exponent), 11));
  return std::ldexp(digits, exponent - 11);
}

// A strip is read as a tile as wide as the image.
std::vector<float> TiffFile::read_bands(int first, int count, int sample_format) const {
  require(first + count <= field(TIFFTAG_SAMPLESPERPIXEL));
  const int64_t width = field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const int64_t height = field<uint32_t>(TIFFTAG_IMAGELENGTH);
  const int bits = field(TIFFTAG_BITSPERSAMPLE);
  const SampleReader sample = sample_reader(sample_format, bits);
  const bool is_planar = field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int step = is_planar ? 1 : field(TIFFTAG_SAMPLESPERPIXEL);
  const bool is_tiled = TIFFIsTiled(get());
  const int64_t tile_width = is_tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const int64_t tile_height =
      is_tiled ? field<uint32_t>(TIFFTAG_TILELENGTH)
               : std::min<int64_t>(field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
  check_size(tile_width, tile_height);
  const int64_t stride = (tile_width * step * bits + 7) / 8;
  require(stride * tile_height <= max_image_bytes);

  std::vector<uint8_t> tile(stride * tile_height);
  std::vector<float> planes(count * height * width);
  const auto read_tile = [&](int64_t left, int64_t top, int band) {
    const int plane = is_planar ? band : 0;
    if (is_planar || band == first) {
      const uint32_t number = is_tiled ? TIFFComputeTile(get(), left, top, 0, plane)
                                       : TIFFComputeStrip(get(), top, plane);
      const auto read = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
      require(read(get(), number, tile.data(), std::ssize(tile)) > 0);
    }
    for (int64_t y = 0; y < std::min(tile_height, height - top); ++y) {
      float* to = &planes[((band - first) * height + top + y) * width + left];
      for (int64_t x = 0; x < std::min(tile_width, width - left); ++x) {
        to[x] = sample(&tile[y * stride], x * step + band - plane, bits);
      }
    }
  };
  for (int64_t top = 0; top < height; top += tile_height) {
    for (int64_t left = 0; left < width; left += tile_width) {
      for (int band = first; band < first + count; ++band) read_tile(left, top, band);
    }
  }
  return planes;
}

std::vector<uint32_t> TiffFile::read_rgba() {
  if (const size_t extras = extra_samples().size(); extras > 0) {
    // libtiff leaves the colours alone only if it takes them to be premultiplied.
    std::vector<uint16_t> claimed(extras, EXTRASAMPLE_UNSPECIFIED);
    claimed[0] = EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(get(), TIFFTAG_EXTRASAMPLES, static_cast<int>(extras), claimed.data());
  }
  if (TIFFIsTiled(get()) && field(TIFFTAG_COMPRESSION) == COMPRESSION_NONE) {
    // libtiff rounds a buffer of its own up to 1,024 bytes, then refuses it for not being a tile's.
    raw_tile_.resize(std::min<uint64_t>(TIFFTileSize64(get()), bytes_.size()));
    TIFFReadBufferSetup(get(), raw_tile_.data(), std::ssize(raw_tile_));
  }
  const auto width = field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const auto height = field<uint32_t>(TIFFTAG_IMAGELENGTH);
  std::vector<uint32_t> raster(size_t{width} * height);
  require(TIFFReadRGBAImageOriented(get(), width, height, raster.data(), field(TIFFTAG_ORIENTATION),
                                    1));
  return raster;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it moves libtiff to another page
TiffFile::Rest TiffFile::read_rest() {
  // ImageJ and tifffile may describe a stack in words, and give only its first page a directory.
  const std::string_view words = text(TIFFTAG_IMAGEDESCRIPTION);
  const auto says = [&](std::string_view part) { return words.find(part) != std::string::npos; };
  Rest rest{.has_pages = field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1 || says("\"truncated\": true") ||
                         (says("\nimages=") && !says("\nimages=1\n"))};
  const auto look = [&] {
    const auto kind = field<uint32_t>(TIFFTAG_SUBFILETYPE);
    rest.has_mask |= (kind & FILETYPE_MASK) != 0;
    rest.has_pages |= (kind & (FILETYPE_MASK | FILETYPE_REDUCEDIMAGE)) == 0;
  };
  uint16_t children = 0;
  const uint64_t* offsets = nullptr;
  const uint64_t child =
      TIFFGetField(get(), TIFFTAG_SUBIFD, &children, &offsets) && children > 0 ? offsets[0] : 0;
  constexpr int most_copies = 64;
  for (int i = 0; i < most_copies && !rest.has_pages && TIFFReadDirectory(get()); ++i) look();
  if (child > 0 && TIFFSetSubDirectory(get(), child)) look();
  return rest;
}

}  // namespace swav::image
