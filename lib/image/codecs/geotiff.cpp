// The tags are those of OGC's GeoTIFF 1.1, and GDAL's for rational polynomial coefficients.

#include "image/geotiff.h"

#include <algorithm>

#include "image/codecs/tiff_file.h"
#include "image/drawing.h"

namespace swav::image {
namespace {

constexpr uint32_t model_tie_points = 33922;
constexpr uint32_t model_transformation = 34264;
constexpr uint32_t rational_polynomials = 50844;

const std::map<uint32_t, TIFFDataType> geo_tags = {{33550, TIFF_DOUBLE},
                                                   {model_tie_points, TIFF_DOUBLE},
                                                   {model_transformation, TIFF_DOUBLE},
                                                   {34735, TIFF_SHORT},
                                                   {34736, TIFF_DOUBLE},
                                                   {34737, TIFF_ASCII},
                                                   {rational_polynomials, TIFF_DOUBLE}};

struct MemoryFile {
  std::string bytes;
  toff_t position = 0;

  static MemoryFile& of(thandle_t handle) { return *static_cast<MemoryFile*>(handle); }

  TIFF* open() {
    const auto write = [](thandle_t handle, void* from, tmsize_t count) {
      MemoryFile& file = of(handle);
      file.bytes.resize(std::max<size_t>(file.bytes.size(), file.position + count));
      std::copy_n(static_cast<const char*>(from), count, &file.bytes[file.position]);
      file.position += count;
      return count;
    };
    const auto seek = [](thandle_t handle, toff_t offset, int whence) {
      if (whence == SEEK_CUR) offset += of(handle).position;
      if (whence == SEEK_END) offset += of(handle).bytes.size();
      return of(handle).position = offset;
    };
    return TIFFClientOpen(
        "mask", "w", this, [](thandle_t, void*, tmsize_t) -> tmsize_t { return 0; }, write, seek,
        [](thandle_t) { return 0; },
        [](thandle_t handle) -> toff_t { return of(handle).bytes.size(); }, nullptr, nullptr);
  }
};

void set_georeferencing(TIFF* tiff, const Georeferencing& place) {
  static std::array<char, 4> name = {"geo"};
  for (const auto& [tag, bytes] : place) {
    const TIFFDataType type = geo_tags.at(tag);
    const TIFFFieldInfo field{tag, TIFF_VARIABLE2, TIFF_VARIABLE2, type, FIELD_CUSTOM, 1,
                              1,   name.data()};
    if (!TIFFFindField(tiff, tag, TIFF_ANY)) TIFFMergeFieldInfo(tiff, &field, 1);
    if (!TIFFFieldPassCount(TIFFFieldWithTag(tiff, tag))) {
      TIFFSetField(tiff, tag, bytes.c_str());
    } else {
      TIFFSetField(tiff, tag, static_cast<uint32_t>(bytes.size() / TIFFDataWidth(type)),
                   bytes.data());
    }
  }
}

}  // namespace

Georeferencing read_georeferencing(const FilePart& part) {
  if (!tiff_extent(part)) return {};
  const TiffFile tiff(part);
  Georeferencing place;
  for (const auto& [tag, type] : geo_tags) {
    const std::string_view bytes = type == TIFF_ASCII ? tiff.text(tag) : tiff.array(tag, type);
    if (!bytes.empty()) place[tag] = bytes;
  }
  const bool is_placed = place.contains(model_tie_points) || place.contains(model_transformation) ||
                         place.contains(rational_polynomials);
  return is_placed ? place : Georeferencing();
}

std::string encode_geotiff_mask(std::span<const uint8_t> classes, int width, int height,
                                const Georeferencing& place) {
  MemoryFile file;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff(file.open(), TIFFClose);
  std::array<std::array<uint16_t, 256>, 3> palette{};
  for (int i = 0; i < 3 * 256; ++i)
    palette.at(i % 3).at(i / 3) = 257 * class_colour(i / 3).at(i % 3);
  for (const auto& [tag, value] : {std::pair(TIFFTAG_IMAGEWIDTH, width),
                                   {TIFFTAG_IMAGELENGTH, height},
                                   {TIFFTAG_BITSPERSAMPLE, 8},
                                   {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE},
                                   {TIFFTAG_COMPRESSION, COMPRESSION_LZW},
                                   {TIFFTAG_ROWSPERSTRIP, 16}})
    TIFFSetField(tiff.get(), tag, value);
  TIFFSetField(tiff.get(), TIFFTAG_COLORMAP, palette[0].data(), palette[1].data(),
               palette[2].data());
  TIFFSetField(tiff.get(), TIFFTAG_SOFTWARE, "swav-train");
  set_georeferencing(tiff.get(), place);
  TIFFCheckpointDirectory(tiff.get());  // so that the tags come first
  std::vector<uint8_t> row(width);
  for (int64_t y = 0; y < height; ++y) {
    std::copy_n(&classes[y * width], width, row.begin());
    if (TIFFWriteScanline(tiff.get(), row.data(), y) < 0)
      throw Error("cannot encode a mask of {} x {} pixels as a GeoTIFF", width, height);
  }
  tiff.reset();
  return std::move(file.bytes);
}

}  // namespace swav::image
