// A TIFF's bands as they are stored: in a pixel, in planes, or as pages.

#include "image/codecs/tiff_file.h"

namespace swav::image {
namespace {

// The directories that look like the first, which has one band. Overviews and masks do not.
std::vector<tdir_t> find_pages(const TiffFile& tiff) {
  const auto look = [&] {
    return std::array<uint32_t, 5>{
        tiff.field<uint32_t>(TIFFTAG_IMAGEWIDTH), tiff.field<uint32_t>(TIFFTAG_IMAGELENGTH),
        tiff.field(TIFFTAG_SAMPLESPERPIXEL), tiff.field(TIFFTAG_BITSPERSAMPLE),
        tiff.field<uint32_t>(TIFFTAG_SUBFILETYPE) & FILETYPE_MASK};
  };
  // ImageJ and OME lay a stack of several channels out as pages too.
  const std::string words(tiff.text(TIFFTAG_IMAGEDESCRIPTION));
  const auto has = [&](const std::string& key) {
    return words.find('\n' + key + '=') != std::string::npos &&
           words.find('\n' + key + "=1\n") == std::string::npos;
  };
  const auto has_in_ome = [&](const std::string& axis) {
    const size_t at = words.find(" Size" + axis + "=\"");
    return at != std::string::npos && words.compare(at + 8, 2, "1\"") != 0;
  };
  if ((has("channels") && (has("slices") || has("frames"))) ||
      (has_in_ome("C") && (has_in_ome("Z") || has_in_ome("T"))))
    throw BrokenImage(
        "its pages are channels at several slices or times; save one slice to a file");
  std::vector<tdir_t> pages = {0};
  const auto first = look();
  for (tdir_t number = 1; !TIFFLastDirectory(tiff.get()) && number < 16 * max_bands; ++number) {
    tiff.require(TIFFReadDirectory(tiff.get()));
    if (look() == first) pages.push_back(number);
    if (std::ssize(pages) > max_bands)
      throw BrokenImage("it has over {} pages, which is the limit on bands; split it", max_bands);
  }
  if (TIFFCurrentDirectory(tiff.get()) != 0) tiff.require(TIFFSetDirectory(tiff.get(), 0));
  if (pages.size() == 1 && has("images"))
    throw BrokenImage("only the first page of its stack has a directory; save it as a plain TIFF");
  return pages;
}

void read_rest(TiffFile& tiff, Raster& out) {
  TiffFile::Rest rest = tiff.read_rest();
  out.has_more_pages = rest.has_pages;
  out.mask = std::move(rest.mask);
}

std::vector<std::array<uint8_t, 3>> palette_of(const TiffFile& tiff) {
  const std::array<const uint16_t*, 3> maps = tiff.colour_maps();
  const int bits = tiff.field(TIFFTAG_BITSPERSAMPLE);
  if (bits > 8 || !maps[0]) return {};
  std::vector<std::array<uint8_t, 3>> colours(size_t{1} << bits);
  for (size_t i = 0; i < 3 * colours.size(); ++i)
    colours[i / 3].at(i % 3) = maps.at(i % 3)[i / 3] >> 8;
  return colours;
}

void read_tiff_raster(TiffFile& tiff, Raster& out, Palette palette) {
  const Window& window = tiff.window();
  const int model = tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  if (model == PHOTOMETRIC_YCBCR || (model == PHOTOMETRIC_PALETTE && palette == Palette::colours)) {
    Image picture;
    read_tiff_picture(tiff, {}, picture);
    out.assign(picture);
    read_rest(tiff, out);
    return;
  }
  if (tiff.field<uint32_t>(TIFFTAG_IMAGEDEPTH) > 1)
    throw BrokenImage("it is a volume; save one slice to a file");
  const int samples = tiff.field(TIFFTAG_SAMPLESPERPIXEL);
  const std::vector<tdir_t> pages = samples == 1 ? find_pages(tiff) : std::vector<tdir_t>{0};
  out.reshape(window.width, window.height, samples * std::ssize(pages),
              tiff.sample_type(tiff.field(TIFFTAG_SAMPLEFORMAT)).name());
  out.pages = static_cast<int>(pages.size());
  out.no_data = tiff.no_data();
  out.scales = tiff.scales(out.bands);
  if (model == PHOTOMETRIC_PALETTE) out.palette = palette_of(tiff);
  for (size_t page = 0; page < pages.size(); ++page) {
    if (page > 0) tiff.require(TIFFSetDirectory(tiff.get(), pages[page]));
    tiff.read_bands(0, samples, tiff.field(TIFFTAG_SAMPLEFORMAT),
                    {&out.values[page], out.bands, 1});
  }
  if (pages.size() == 1) read_rest(tiff, out);
}

}  // namespace

std::optional<int> decode_tiff_raster(const Request& in, Raster& out) {
  TiffFile tiff(in.bytes);
  const int orientation = tiff.orientation();
  read_tiff_raster(tiff, out, in.palette);
  return orientation;
}

bool has_deep_samples(const FilePart& part) {
  const std::string start = part.read(0, signature_bytes);
  if (!may_be_deep(start)) return false;
  if (format_of_content(start) != &tiff_format) return !format_of_content(start)->is_array();
  const TiffFile tiff(part);
  return tiff.field(TIFFTAG_BITSPERSAMPLE) > 8 ||
         tiff.field(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_INT;
}

std::optional<Window> tiff_extent(const FilePart& part) {
  if (format_of_content(part.read(0, signature_bytes)) != &tiff_format) return std::nullopt;
  return TiffFile(part).window();
}

void decode_tiff_window(const FilePart& part, const Window& window, Raster& out) {
  TiffFile tiff(part, window);
  read_tiff_raster(tiff, out, Palette::colours);
}

}  // namespace swav::image
