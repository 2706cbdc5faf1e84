#include "image/codecs/tiff_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <pugixml.hpp>

namespace swav::image {
namespace {

uint32_t tile_at(TIFF* file, int64_t left, int64_t top, int plane) {
  return TIFFIsTiled(file) ? TIFFComputeTile(file, left, top, 0, plane)
                           : TIFFComputeStrip(file, top, plane);
}

bool is_left_out(TIFF* file, uint32_t tile) {
  int has_failed = 0;
  return TIFFGetStrileOffsetWithErr(file, tile, &has_failed) == 0 && has_failed == 0;
}

bool decode_tile(TIFF* file, uint32_t tile, std::span<uint8_t> out) {
  return (TIFFIsTiled(file) ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(file, tile, out.data(),
                                                                          std::ssize(out)) > 0;
}

void fill(const SampleRun& run, float value) {
  for (int64_t i = 0; i < run.count; ++i) run.to[i * run.to_step] = value;
}

}  // namespace

TiffFile::TiffFile(std::string_view bytes) : part_{.size = bytes.size()} {
  part_.read_file = [bytes](uint64_t at, std::span<char> into) {
    return after(bytes, at).copy(into.data(), into.size());
  };
  open("rm");
  check_size(window_.width, window_.height);
}

// `O` reads the places of only those tiles that are asked for.
TiffFile::TiffFile(FilePart part) : part_(std::move(part)) { open("rmO"); }

TiffFile::TiffFile(FilePart part, const Window& window) : TiffFile(std::move(part)) {
  if (window.left + window.width > window_.width || window.top + window.height > window_.height)
    throw BrokenImage("it has shrunk since its tiles were listed");
  window_ = window;
}

tmsize_t TiffFile::read(char* to, uint64_t count) noexcept try {
  count = part_.read_into(position_, {to, count});
  position_ += count;
  return static_cast<tmsize_t>(count);
} catch (...) {
  fault_ = std::current_exception();
  return -1;
}

void TiffFile::open(const char* mode) {
  const auto size = [](thandle_t handle) -> toff_t { return self(handle).part_.size; };
  const auto take = [](thandle_t handle, void* to, tmsize_t count) {
    return self(handle).read(static_cast<char*>(to), count);
  };
  const auto seek = [](thandle_t handle, toff_t offset, int whence) {
    if (whence == SEEK_CUR) offset += self(handle).position_;
    if (whence == SEEK_END) offset += self(handle).part_.size;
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
      "file", mode, this, take, [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; }, seek,
      [](thandle_t) { return 0; }, size, nullptr, nullptr, options));
  TIFFOpenOptionsFree(options);
  require(tiff_ != nullptr);
  const auto width = field<uint32_t>(TIFFTAG_IMAGEWIDTH);
  const auto height = field<uint32_t>(TIFFTAG_IMAGELENGTH);
  if (std::max(width, height) > max_image_side || std::min(width, height) == 0)
    check_size(width, height);
  window_ = {0, 0, static_cast<int>(width), static_cast<int>(height)};
}

SampleType TiffFile::sample_type(int format) const {
  const int bits = field(TIFFTAG_BITSPERSAMPLE);
  if (format == SAMPLEFORMAT_VOID) format = SAMPLEFORMAT_UINT;
  if (format < SAMPLEFORMAT_UINT || format > SAMPLEFORMAT_IEEEFP)
    throw BrokenImage("a TIFF with {}-bit samples of format {} cannot be read", bits, format);
  return {static_cast<SampleKind>(format - SAMPLEFORMAT_UINT), bits};
}

void TiffFile::require(bool is_sound) const {
  if (fault_) std::rethrow_exception(fault_);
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

std::string_view TiffFile::array(uint32_t tag, TIFFDataType type) const {
  const TIFFField* kind = TIFFFindField(get(), tag, TIFF_ANY);
  if (!kind || TIFFFieldDataType(kind) != type || !TIFFFieldPassCount(kind) ||
      TIFFFieldSetGetSize(kind) != TIFFDataWidth(type))
    return {};
  uint32_t count = 0;
  uint16_t short_count = 0;
  const char* start = nullptr;
  const bool is_there = TIFFFieldSetGetCountSize(kind) == 2
                            ? TIFFGetField(get(), tag, &short_count, &start)
                            : TIFFGetField(get(), tag, &count, &start);
  return is_there ? std::string_view(start, (size_t{count} + short_count) * TIFFDataWidth(type))
                  : "";
}

std::array<int64_t, 2> TiffFile::tile_size() const {
  const bool is_tiled = TIFFIsTiled(get());
  const int64_t width = field<uint32_t>(is_tiled ? TIFFTAG_TILEWIDTH : TIFFTAG_IMAGEWIDTH);
  const int64_t height = is_tiled ? field<uint32_t>(TIFFTAG_TILELENGTH)
                                  : std::min(field<uint32_t>(TIFFTAG_ROWSPERSTRIP),
                                             field<uint32_t>(TIFFTAG_IMAGELENGTH));
  check_size(width, height);
  return {width, height};
}

bool TiffFile::is_sparse() const {
  const auto [width, height] = tile_size();
  for (int64_t top = window_.top / height * height; top < window_.top + window_.height;
       top += height) {
    for (int64_t left = window_.left / width * width; left < window_.left + window_.width;
         left += width) {
      if (is_left_out(get(), tile_at(get(), left, top, 0))) return true;
    }
  }
  return false;
}

std::span<const uint16_t> TiffFile::extra_samples() const {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetFieldDefaulted(get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return {kinds, count};
}

std::array<const uint16_t*, 3> TiffFile::colour_maps() const {
  std::array<const uint16_t*, 3> maps{};
  TIFFGetField(get(), TIFFTAG_COLORMAP, maps.data(), &maps[1], &maps[2]);
  return maps;
}

int TiffFile::orientation() const {
  uint16_t tag = 0;
  return TIFFGetField(get(), TIFFTAG_ORIENTATION, &tag)
             ? tag
             : orientation_of("", text(TIFFTAG_XMLPACKET));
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

std::vector<Scale> TiffFile::scales(int bands) const {
  const std::string_view xml = text(TIFFTAG_GDAL_METADATA);
  pugi::xml_document document;
  document.load_buffer(xml.data(), xml.size());
  std::vector<Scale> found;
  for (const pugi::xml_node item : document.child("GDALMetadata").children("Item")) {
    const std::string_view role = item.attribute("role").value();
    const int band = item.attribute("sample").as_int(-1);
    if ((role != "scale" && role != "offset") || band < 0 || band >= bands) continue;
    const double value = item.text().as_double(NAN);
    if (!std::isfinite(value) || (role == "scale" && value == 0))
      throw BrokenImage("the {} that it declares for band {} is not a usable number", role, band);
    found.resize(bands);
    (role == "scale" ? found[band].factor : found[band].offset) = value;
  }
  return found;
}

std::vector<float> TiffFile::read_bands(int first, int count, int sample_format) const {
  const int64_t pixels = int64_t{window_.width} * window_.height;
  std::vector<float> planes(count * pixels);
  read_bands(first, count, sample_format, {planes.data(), 1, pixels});
  return planes;
}

void TiffFile::read_bands(int first, int count, int sample_format, const Destination& out) const {
  require(first + count <= field(TIFFTAG_SAMPLESPERPIXEL));
  const SampleType type = sample_type(sample_format);
  const bool is_planar = field(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int step = is_planar ? 1 : field(TIFFTAG_SAMPLESPERPIXEL);
  const int64_t tile_width = std::get<0>(tile_size());
  const int64_t tile_height = std::get<1>(tile_size());
  const float missing = no_data().value_or(0);
  const int64_t stride = (tile_width * step * type.bits + 7) / 8;
  require(stride * tile_height <= max_image_bytes);
  // Pixels are then copied with their bands in place.
  const bool is_alike = !is_planar && count == step && out.pixel_step == step && out.band_step == 1;
  const int64_t right = window_.left + window_.width;
  const int64_t bottom = window_.top + window_.height;

  std::vector<uint8_t> tile(stride * tile_height);
  const auto read_tile = [&](int64_t left, int64_t top, int band) {
    const int plane = is_planar ? band : 0;
    const uint32_t number = tile_at(get(), left, top, plane);
    const bool is_missing = is_left_out(get(), number);
    if (!is_missing && (is_planar || band == first)) require(decode_tile(get(), number, tile));
    const int64_t x = std::max<int64_t>(left, window_.left);
    const int64_t length = std::min(left + tile_width, right) - x;
    for (int64_t y = std::max<int64_t>(top, window_.top); y < std::min(top + tile_height, bottom);
         ++y) {
      const uint8_t* from = &tile[(y - top) * stride];
      float* to = out.values +
                  ((y - window_.top) * window_.width + x - window_.left) * out.pixel_step +
                  (band - first) * out.band_step;
      const SampleRun run =
          is_alike
              ? SampleRun{from, (x - left) * step, 1, to, 1, length * step}
              : SampleRun{from, (x - left) * step + band - plane, step, to, out.pixel_step, length};
      is_missing ? fill(run, missing) : type.convert(run);
    }
  };
  const int end = first + (is_alike ? 1 : count);
  for (int64_t top = window_.top / tile_height * tile_height; top < bottom; top += tile_height) {
    for (int64_t left = window_.left / tile_width * tile_width; left < right; left += tile_width) {
      for (int band = first; band < end; ++band) read_tile(left, top, band);
    }
  }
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
    raw_tile_.resize(std::min<uint64_t>(TIFFTileSize64(get()), part_.size));
    TIFFReadBufferSetup(get(), raw_tile_.data(), std::ssize(raw_tile_));
  }
  std::vector<uint32_t> raster(int64_t{window_.width} * window_.height);
  std::array<char, 1024> reason{};
  TIFFRGBAImage reader;
  if (!TIFFRGBAImageOK(get(), reason.data()) ||
      !TIFFRGBAImageBegin(&reader, get(), 1, reason.data()))
    throw BrokenImage("damaged or unusual TIFF: {}", reason.data());
  reader.req_orientation = field(TIFFTAG_ORIENTATION);
  reader.col_offset = window_.left;
  reader.row_offset = window_.top;
  const bool is_read = TIFFRGBAImageGet(&reader, raster.data(), window_.width, window_.height);
  TIFFRGBAImageEnd(&reader);
  require(is_read);
  return raster;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it moves libtiff to another page
TiffFile::Rest TiffFile::read_rest() {
  // ImageJ and tifffile may describe a stack in words, and give only its first page a directory.
  const std::string_view words = text(TIFFTAG_IMAGEDESCRIPTION);
  const auto says = [&](std::string_view part) { return words.find(part) != std::string::npos; };
  Rest rest{.has_pages = field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1 || says("\"truncated\": true") ||
                         (says("\nimages=") && !says("\nimages=1\n"))};
  const auto area = [&] {
    return 1.0 * field<uint32_t>(TIFFTAG_IMAGEWIDTH) * field<uint32_t>(TIFFTAG_IMAGELENGTH);
  };
  const auto look = [&, first = area(), width = field<uint32_t>(TIFFTAG_IMAGEWIDTH)] {
    const auto kind = field<uint32_t>(TIFFTAG_SUBFILETYPE);
    if (kind == FILETYPE_MASK && area() == first && field<uint32_t>(TIFFTAG_IMAGEWIDTH) == width)
      rest.mask = read_bands(0, 1, SAMPLEFORMAT_UINT);
    rest.has_pages |= (kind & (FILETYPE_MASK | FILETYPE_REDUCEDIMAGE)) == 0 && 3 * area() > first;
  };
  uint16_t children = 0;
  const uint64_t* offsets = nullptr;
  const uint64_t child =
      TIFFGetField(get(), TIFFTAG_SUBIFD, &children, &offsets) && children > 0 ? offsets[0] : 0;
  constexpr int max_copies = 64;
  for (int i = 0; i < max_copies && !rest.has_pages && TIFFReadDirectory(get()); ++i) look();
  if (child > 0 && TIFFSetSubDirectory(get(), child)) look();
  return rest;
}

}  // namespace swav::image
