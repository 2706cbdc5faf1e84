// What a TIFF's samples stand for: its colour model, alpha and further bands.

#include <algorithm>
#include <array>
#include <cmath>

#include "image/codecs/tiff_file.h"

namespace swav::image {
namespace {

// The bands of a pixel: first its colours, then any others.
struct Bands {
  Bands(const TiffFile& tiff, const Decoding& decoding)
      : model(tiff.field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK)),
        bits(tiff.field(TIFFTAG_BITSPERSAMPLE)),
        format(tiff.field(TIFFTAG_SAMPLEFORMAT)),
        count(tiff.field(TIFFTAG_SAMPLESPERPIXEL)) {
    const std::span<const uint16_t> extras = tiff.extra_samples();
    if (format == SAMPLEFORMAT_VOID) format = SAMPLEFORMAT_UINT;
    if (is_grey() || model == PHOTOMETRIC_PALETTE) colours = 1;
    if (model == PHOTOMETRIC_SEPARATED) colours = 4;
    if (is_lab() && count < 3) colours = 1;
    const auto found = std::ranges::find_if(extras, [](int kind) {
      return kind == EXTRASAMPLE_ASSOCALPHA || kind == EXTRASAMPLE_UNASSALPHA;
    });
    const auto place = static_cast<int>(count - (extras.end() - found));
    // GDAL marks three deep bands as grey.
    are_marked_grey = model == PHOTOMETRIC_MINISBLACK && count == 3 && found == extras.end() &&
                      decoding.extra_bands == Decoding::ExtraBands::refuse;
    if (are_marked_grey) colours = 3;
    if (found == extras.end() || place < colours) return;
    alpha = place;
    is_premultiplied = *found == EXTRASAMPLE_ASSOCALPHA;
  }

  bool is_grey() const {
    return model == PHOTOMETRIC_MINISBLACK || model == PHOTOMETRIC_MINISWHITE;
  }
  int dropped() const { return std::max(count - colours - (alpha ? 1 : 0), 0); }
  bool is_rgba() const { return model == PHOTOMETRIC_RGB && alpha == 3; }
  bool is_lab() const { return model >= PHOTOMETRIC_CIELAB && model <= PHOTOMETRIC_ITULAB; }

  int model;
  int bits;
  int format;
  int count;
  int colours = 3;
  std::optional<int> alpha;
  bool is_premultiplied = false;
  bool are_marked_grey = false;
};

// Alpha from 0 to 1, or nothing. Like the colours, it may use fewer bits than it has.
std::vector<float> read_opacity(const TiffFile& tiff, const Bands& bands) {
  if (!bands.alpha) return {};
  std::vector<float> opacity = tiff.read_bands(*bands.alpha, 1, bands.format);
  for (float& value : opacity) value = value > 0 ? std::min(value, 0x1p32F) : 0;
  const float greatest = std::ranges::max(opacity);
  float opaque = bands.format == SAMPLEFORMAT_IEEEFP && greatest < 2 ? 1 : 255;
  while (opaque > 1 && opaque < greatest) opaque = 4 * opaque + 3;
  for (float& value : opacity) value = std::min(value / opaque, 1.0F);
  return opacity;
}

void read_by_libtiff(TiffFile& tiff, const Bands& bands, Image& out, std::vector<uint8_t>& alpha) {
  const std::vector<uint32_t> raster = tiff.read_rgba();
  uint8_t* to = out.pixels.data();
  for (const uint32_t pixel : raster) {
    const uint32_t share =
        bands.is_premultiplied && bands.is_rgba() ? std::max(TIFFGetA(pixel), 1u) : 255;
    for (const uint32_t value : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *to++ = share == 255 ? value : std::min(value * 255 / share, 255u);
    }
  }
  if (bands.is_rgba()) {
    alpha.resize(raster.size());
    std::ranges::transform(raster, alpha.begin(), [](uint32_t pixel) { return TIFFGetA(pixel); });
  }
}

void undo_alpha(std::span<float> planes, std::span<const float> opacity, const Bands& bands) {
  const bool is_integer = bands.format != SAMPLEFORMAT_IEEEFP;
  const float white = is_integer ? std::exp2(static_cast<float>(bands.bits)) - 1
                                 : std::max(std::ranges::max(planes), 1.0F);
  for (size_t i = 0; i < planes.size(); ++i) {
    const float share = opacity[i % opacity.size()];
    if (share == 0) continue;
    planes[i] = std::min(is_integer ? std::round(planes[i] / share) : planes[i] / share, white);
  }
}

// Grey, RGB and CMYK of any depth.
std::optional<ValueSpread> read_levels(const TiffFile& tiff, const Bands& bands,
                                       std::span<const float> opacity, const Decoding& decoding,
                                       Image& out) {
  std::vector<float> deep = tiff.read_bands(0, bands.colours, bands.format);
  if (bands.is_premultiplied) undo_alpha(deep, opacity, bands);
  std::vector<uint8_t> planes(deep.size());
  std::optional<ValueSpread> spread;
  if (bands.bits <= 8 && bands.format == SAMPLEFORMAT_UINT && !decoding.scales_each_image) {
    for (size_t i = 0; i < deep.size(); ++i)
      planes[i] = std::lrint(deep[i] * 255 / static_cast<float>((1 << bands.bits) - 1));
  } else {
    std::vector<Scale> scales;
    if (decoding.applies_scale) scales = tiff.scales(bands.colours);
    spread = to_8_bits(deep, decoding, planes.data(), tiff.no_data(), scales);
  }
  const size_t pixels = planes.size() / bands.colours;
  const bool is_ink = bands.model == PHOTOMETRIC_MINISWHITE || bands.model == PHOTOMETRIC_SEPARATED;
  for (size_t i = 0; i < pixels; ++i) {
    const int paper = bands.colours == 4 ? 255 - planes[3 * pixels + i] : 255;
    for (size_t c = 0; c < 3; ++c) {
      const int value = planes[c % bands.colours * pixels + i];
      out.pixels[3 * i + c] = is_ink ? (255 - value) * paper / 255 : value;
    }
  }
  return spread;
}

void read_palette(const TiffFile& tiff, const Bands& bands, Image& out) {
  const std::array<const uint16_t*, 3> maps = tiff.colour_maps();
  tiff.require(bands.bits <= 16 && maps[0]);
  const auto is_deep = [&](const uint16_t* map) {
    return std::ranges::max(std::span(map, 1 << bands.bits)) > 255;
  };
  const int shift = std::ranges::any_of(maps, is_deep) ? 8 : 0;  // Old writers give 8 bits.
  uint8_t* to = out.pixels.data();
  for (const float index : tiff.read_bands(0, 1, SAMPLEFORMAT_UINT)) {
    for (const uint16_t* map : maps) *to++ = map[static_cast<size_t>(index)] >> shift;
  }
}

// L*, a* and b* from their samples: TIFF 6.0, Adobe's technical note 4, and RFC 3949.
std::array<float, 3> lab_of(std::array<float, 3> samples, const Bands& bands) {
  if (bands.format == SAMPLEFORMAT_IEEEFP) return samples;
  const auto [l, a, b] = samples;
  const auto range = static_cast<float>(std::ldexp(1, bands.bits));
  const float step = 256 / range;
  if (bands.model == PHOTOMETRIC_ICCLAB)
    return {l * step * 100 / 255, a * step - 128, b * step - 128};
  const float top = range - 1;
  if (bands.model == PHOTOMETRIC_ITULAB) {
    return {l * 100 / top, (a - range / 2) * 170 / top, (b - range * 3 / 8) * 200 / top};
  }
  const auto with_sign = [&](float value) {
    return (value < range / 2 ? value : value - range) * step;
  };
  return {l * 100 / top, with_sign(a), with_sign(b)};
}

// Lab's white, D50, becomes sRGB's, by Bradford's adaptation. libtiff leaves it cream.
void write_srgb(std::array<float, 3> lab, uint8_t* out) {
  // From X, Y and Z as shares of the white's.
  constexpr std::array<std::array<float, 3>, 3> to_linear = {{{3.02173F, -1.61687F, -0.40486F},
                                                              {-0.94375F, 1.91614F, 0.02761F},
                                                              {0.06937F, -0.22899F, 1.15962F}}};
  const auto expand = [](float f) {
    return f > 6.0F / 29 ? f * f * f : (116 * f - 16) * 27 / 24389;
  };
  const float middle = (lab[0] + 16) / 116;
  const float x = expand(middle + lab[1] / 500);
  const float y = expand(middle);
  const float z = expand(middle - lab[2] / 200);
  for (const auto& row : to_linear) {
    const float light = std::fmin(std::fmax(row[0] * x + row[1] * y + row[2] * z, 0.0F), 1.0F);
    *out++ = std::lrint(
        255 * (light > 0.0031308F ? 1.055F * std::pow(light, 1 / 2.4F) - 0.055F : 12.92F * light));
  }
}

void read_lab(const TiffFile& tiff, const Bands& bands, Image& out) {
  const int format = bands.format == SAMPLEFORMAT_IEEEFP ? bands.format : SAMPLEFORMAT_UINT;
  const std::vector<float> planes = tiff.read_bands(0, bands.colours, format);
  const size_t pixels = planes.size() / bands.colours;
  for (size_t i = 0; i < pixels; ++i) {
    const auto at = [&](size_t band) { return planes[band % bands.colours * pixels + i]; };
    std::array<float, 3> lab = lab_of({at(0), at(1), at(2)}, bands);
    if (bands.colours == 1) lab[1] = lab[2] = 0;
    write_srgb(lab, &out.pixels[3 * i]);
  }
}

// What follows the first page: further ones, and GDAL's mask of what is missing.
void add_rest(TiffFile& tiff, const Decoding& decoding, Extras& extras) {
  const TiffFile::Rest rest = tiff.read_rest();
  extras.omitted.has_more_pages = rest.has_pages;
  if (rest.mask.empty()) return;
  if (decoding.alpha == Decoding::Alpha::drop) {
    extras.omitted.alpha = Omitted::Alpha::dropped;
    return;
  }
  extras.alpha.resize(rest.mask.size(), 255);
  for (size_t i = 0; i < rest.mask.size(); ++i) {
    if (rest.mask[i] == 0) extras.alpha[i] = 0;
  }
}

Extras decode_tiff(const Request& in, Decoded& out) {
  TiffFile tiff(in.bytes);
  const int orientation = tiff.orientation();
  Extras extras = read_tiff_picture(tiff, in.decoding, out.image);
  extras.orientation = orientation;
  add_rest(tiff, in.decoding, extras);
  return extras;
}

bool is_tiff(std::string_view start) {
  using namespace std::string_view_literals;
  return std::ranges::count(std::array{"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv},
                            start.substr(0, 4)) > 0;
}

}  // namespace

Extras read_tiff_picture(TiffFile& tiff, const Decoding& decoding, Image& out) {
  out.reshape(tiff.window().width, tiff.window().height);
  const Bands bands(tiff, decoding);
  // libtiff's conversion knows no signs or volumes, and of extra bands it gets only RGB's right.
  const bool is_odd = bands.format == SAMPLEFORMAT_INT ||
                      tiff.field<uint32_t>(TIFFTAG_TILEDEPTH) > 1 || tiff.is_sparse() ||
                      (bands.colours != 3 && bands.count > bands.colours);
  const bool is_beyond_libtiff =
      bands.bits > 8 || (bands.bits == 8 && is_odd) || bands.are_marked_grey;
  const bool has_levels =
      bands.is_grey() || bands.model == PHOTOMETRIC_RGB || bands.model == PHOTOMETRIC_SEPARATED;
  std::vector<float> opacity;
  if (is_beyond_libtiff || !bands.is_rgba()) opacity = read_opacity(tiff, bands);
  Extras extras{.alpha = std::vector<uint8_t>(opacity.size()),
                .omitted = {.bands = bands.dropped()}};
  std::ranges::transform(opacity, extras.alpha.begin(),
                         [](float share) { return std::lrint(255 * share); });
  if (bands.is_lab()) {
    read_lab(tiff, bands, out);
  } else if (is_beyond_libtiff && has_levels) {
    extras.spread = read_levels(tiff, bands, opacity, decoding, out);
  } else if (is_beyond_libtiff && bands.model == PHOTOMETRIC_PALETTE) {
    read_palette(tiff, bands, out);
  } else {
    read_by_libtiff(tiff, bands, out, extras.alpha);
  }
  return extras;
}

void decode_tiff_window(const FilePart& part, const Window& window, const Decoding& decoding,
                        Decoded& out) {
  TiffFile tiff(part, window);
  out.is_reducible = false;
  Extras extras = read_tiff_picture(tiff, decoding, out.image);
  add_rest(tiff, decoding, extras);
  finish(extras, decoding, out);
}

constexpr Format tiff_format{.name = "TIFF",
                             .extensions = " tif tiff ",
                             .matches = is_tiff,
                             .decode = decode_tiff,
                             .decode_raster = decode_tiff_raster,
                             .may_be_deep = [](std::string_view) { return true; },
                             .is_container = true};

}  // namespace swav::image
