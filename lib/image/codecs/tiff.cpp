#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <memory>

#include <tiffio.h>

#include "image/codecs/codecs.h"

namespace swav::image {
namespace {

// The first page of a TIFF file in memory.
class Tiff {
 public:
  explicit Tiff(std::string_view bytes) : bytes_(bytes) {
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
  Tiff(const Tiff&) = delete;
  Tiff& operator=(const Tiff&) = delete;

  TIFF* get() const { return tiff_.get(); }

  template <typename T = uint16_t>
  T field(uint32_t tag, T missing = 0) const {
    TIFFGetFieldDefaulted(get(), tag, &missing);
    return missing;
  }

  void require(bool is_sound) const {
    if (!is_sound) throw BrokenImage("damaged or unusual TIFF: {}", error_.data());
  }

 private:
  static Tiff& self(thandle_t handle) { return *static_cast<Tiff*>(handle); }
  static toff_t size(thandle_t handle) { return self(handle).bytes_.size(); }

  static tmsize_t read(thandle_t handle, void* to, tmsize_t count) {
    Tiff& file = self(handle);
    if (file.position_ >= size(handle)) return 0;
    const size_t copied = file.bytes_.copy(static_cast<char*>(to), count, file.position_);
    file.position_ += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    if (whence == SEEK_CUR) offset += self(handle).position_;
    if (whence == SEEK_END) offset += size(handle);
    return self(handle).position_ = offset;
  }

  static int keep_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                        va_list arguments) {
    std::vsnprintf(self(handle).error_.data(), self(handle).error_.size(), format, arguments);
    return 1;
  }

  std::string_view bytes_;
  toff_t position_ = 0;
  std::array<char, 256> error_ = {"its layout is not supported"};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, TIFFClose};
};

// Samples of up to 8 bits in any colour model, by libtiff's own conversions.
void read_shallow(const Tiff& tiff, Image& out) {
  uint16_t extras = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(tiff.get(), TIFFTAG_EXTRASAMPLES, &extras, &kinds);
  const bool is_premultiplied = extras > 0 && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  if (extras > 0) {
    // libtiff leaves the colours alone only if it takes them to be premultiplied.
    std::vector<uint16_t> claimed(extras, EXTRASAMPLE_UNSPECIFIED);
    claimed[0] = EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(tiff.get(), TIFFTAG_EXTRASAMPLES, extras, claimed.data());
  }
  std::vector<uint32_t> raster(out.pixels.size() / 3);
  tiff.require(TIFFReadRGBAImageOriented(tiff.get(), out.width, out.height, raster.data(),
                                         tiff.field(TIFFTAG_ORIENTATION), 1));
  uint8_t* to = out.pixels.data();
  for (const uint32_t pixel : raster) {
    const uint32_t alpha = is_premultiplied ? std::max(TIFFGetA(pixel), 1u) : 255;
    for (const uint32_t value : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *to++ = alpha == 255 ? value : std::min(value * 255 / alpha, 255u);
    }
  }
}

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
  if (format == SAMPLEFORMAT_IEEEFP) {
    if (bits == 16) return half_sample;
    if (bits == 32) return plain_sample<float>;
    if (bits == 64) return plain_sample<double>;
  } else if (format == SAMPLEFORMAT_INT) {
    if (bits == 16) return plain_sample<int16_t>;
    if (bits == 32) return plain_sample<int32_t>;
  } else if (format == SAMPLEFORMAT_UINT) {
    if (bits == 8) return plain_sample<uint8_t>;
    if (bits < 16) return packed_sample;
    if (bits == 16) return plain_sample<uint16_t>;
    if (bits == 32) return plain_sample<uint32_t>;
  }
  throw BrokenImage("a TIFF with {}-bit samples of format {} cannot be read", bits, format);
}

// The first `channels` samples of each pixel, as [channels, height, width]. A strip is read as a
// tile as wide as the image.
std::vector<float> read_planes(const Tiff& tiff, int channels, int64_t width, int64_t height) {
  const int bits = tiff.field(TIFFTAG_BITSPERSAMPLE);
  const SampleReader sample = sample_reader(tiff.field(TIFFTAG_SAMPLEFORMAT), bits);
  const bool is_planar = tiff.field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int step = is_planar ? 1 : tiff.field(TIFFTAG_SAMPLESPERPIXEL);
  const bool is_tiled = TIFFIsTiled(tiff.get());
  const int64_t tile_width = is_tiled ? tiff.field<uint32_t>(TIFFTAG_TILEWIDTH) : width;
  const int64_t tile_height =
      is_tiled ? tiff.field<uint32_t>(TIFFTAG_TILELENGTH)
               : std::min<int64_t>(tiff.field<uint32_t>(TIFFTAG_ROWSPERSTRIP), height);
  check_size(tile_width, tile_height);
  const int64_t stride = (tile_width * step * bits + 7) / 8;
  tiff.require(stride * tile_height <= max_image_bytes);

  std::vector<uint8_t> tile(stride * tile_height);
  std::vector<float> planes(channels * height * width);
  const auto read_tile = [&](int64_t left, int64_t top, int channel) {
    const int plane = is_planar ? channel : 0;
    if (channel == plane) {
      const uint32_t number = is_tiled ? TIFFComputeTile(tiff.get(), left, top, 0, plane)
                                       : TIFFComputeStrip(tiff.get(), top, plane);
      const auto read = is_tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
      tiff.require(read(tiff.get(), number, tile.data(), std::ssize(tile)) > 0);
    }
    for (int64_t y = 0; y < std::min(tile_height, height - top); ++y) {
      float* to = &planes[(channel * height + top + y) * width + left];
      for (int64_t x = 0; x < std::min(tile_width, width - left); ++x) {
        to[x] = sample(&tile[y * stride], x * step + channel - plane, bits);
      }
    }
  };
  for (int64_t top = 0; top < height; top += tile_height) {
    for (int64_t left = 0; left < width; left += tile_width) {
      for (int channel = 0; channel < channels; ++channel) read_tile(left, top, channel);
    }
  }
  return planes;
}

// 0 for a colour model that only libtiff's conversions know.
int channels_of(int photometric) {
  if (photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE) return 1;
  if (photometric == PHOTOMETRIC_RGB) return 3;
  return photometric == PHOTOMETRIC_SEPARATED ? 4 : 0;
}

void read_deep(const Tiff& tiff, int photometric, Image& out) {
  const int channels = channels_of(photometric);
  tiff.require(tiff.field(TIFFTAG_SAMPLESPERPIXEL) >= channels);
  const std::vector<float> deep = read_planes(tiff, channels, out.width, out.height);
  std::vector<uint8_t> planes(deep.size());
  narrow(deep, planes.data());
  const size_t pixels = planes.size() / channels;
  const bool is_ink = photometric == PHOTOMETRIC_MINISWHITE || photometric == PHOTOMETRIC_SEPARATED;
  for (size_t i = 0; i < pixels; ++i) {
    const int paper = channels == 4 ? 255 - planes[3 * pixels + i] : 255;
    for (size_t c = 0; c < 3; ++c) {
      const int value = planes[c % channels * pixels + i];
      out.pixels[3 * i + c] = is_ink ? (255 - value) * paper / 255 : value;
    }
  }
}

}  // namespace

int decode_tiff(std::string_view bytes, Image& out) {
  const Tiff tiff(bytes);
  const auto width = tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const auto height = tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH);
  check_size(width, height);
  out.reshape(static_cast<int>(width), static_cast<int>(height));
  const int photometric = tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const int bits = tiff.field(TIFFTAG_BITSPERSAMPLE);
  const int channels = channels_of(photometric);
  // libtiff's conversion shears the edge tiles of grey with alpha.
  const bool is_grey_with_extras = channels == 1 && tiff.field(TIFFTAG_SAMPLESPERPIXEL) > 1;
  if (channels > 0 && (bits > 8 || (bits == 8 && is_grey_with_extras))) {
    read_deep(tiff, photometric, out);
  } else {
    read_shallow(tiff, out);
  }
  return tiff.field(TIFFTAG_ORIENTATION);
}

}  // namespace swav::image
