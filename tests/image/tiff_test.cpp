#include <cfloat>
#include <cmath>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <tiffio.h>

#include "image/decode.h"
#include "tests/image/encoders.h"
#include "tests/image/pictures.h"
#include "tests/support/scratch.h"

namespace swav::test {
namespace {

using namespace std::string_literals;
using Levels = std::vector<int>;

template <typename T>
std::string row_file(const std::vector<T>& row, TiffKind kind) {
  kind.bits = sizeof(T) * 8;
  const std::string samples(reinterpret_cast<const char*>(row.data()), row.size() * sizeof(T));
  return tiff_file(static_cast<int>(row.size()) / kind.channels, 1, samples, kind);
}

template <typename T>
Levels narrowed(const std::vector<T>& row, int format, const std::string& no_data = "") {
  return greys_of(row_file(row, {.photometric = PHOTOMETRIC_MINISBLACK,
                                 .channels = 1,
                                 .format = format,
                                 .no_data = no_data}),
                  unrecorded);
}

image::Omitted losses_of(const std::string& file) {
  image::Decoded decoded;
  image::decode(file, {}, decoded, unrecorded);
  return decoded.omitted;
}

// Two pages of a pixel each. The second is of `kind`, and may hang below the first.
std::string two_pages(uint32_t kind, bool is_child) {
  const Scratch scratch;
  TIFF* tiff = TIFFOpen((scratch / "a.tif").c_str(), "w");
  uint64_t child = 0;
  if (is_child) TIFFSetField(tiff, TIFFTAG_SUBIFD, 1, &child);
  for (const uint32_t each : {0U, kind}) {
    TIFFSetField(tiff, TIFFTAG_SUBFILETYPE, each);
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, 1);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, 1);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
    uint8_t pixel = 0;
    TIFFWriteEncodedStrip(tiff, 0, &pixel, 1);
    TIFFWriteDirectory(tiff);
  }
  TIFFClose(tiff);
  return read_file(scratch / "a.tif");
}

}  // namespace

TEST_CASE("TIFF gives the reference pixels in any layout") {
  constexpr int width = 37;
  constexpr int height = 21;
  const Image image = noise(width, height);
  const int channels = GENERATE(1, 2, 3, 4);
  TiffKind kind{.photometric = channels < 3 ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB,
                .channels = channels,
                .planar = GENERATE(false, true),
                .tiled = GENERATE(false, true),
                .mode = GENERATE("w", "wb8"),
                .side = GENERATE(16, 48),
                .compression = GENERATE(COMPRESSION_LZW, COMPRESSION_NONE)};
  CAPTURE(channels, kind.planar, kind.tiled, kind.mode, kind.side, kind.compression);
  const Image reference = channels < 3 ? grey_of(image) : image;
  CHECK(error_of(tiff_file(width, height, samples_of(image, channels), kind), reference,
                 unrecorded) == 0);
  kind.bits = 16;
  CHECK(error_of(tiff_file(width, height, samples_of<uint16_t>(image, channels, 16), kind),
                 reference, unrecorded) == 0);
  kind.bits = 32;
  kind.format = SAMPLEFORMAT_IEEEFP;
  CHECK(error_of(tiff_file(width, height, samples_of<float>(image, channels, 1.0 / 255), kind),
                 reference, unrecorded) == 0);
}

TEST_CASE("CMYK in a TIFF is inverted") {
  const std::vector<int> expected = {255, 0, 127};
  CHECK(greys_of(tiff_file(3, 1, "\0\xff\x80"s, {PHOTOMETRIC_MINISWHITE, 1})) == expected);
  CHECK(greys_of(tiff_file(3, 1, "\0\0\xff\xff\x80\x80"s, {PHOTOMETRIC_MINISWHITE, 1, 16})) ==
        expected);
  const Image dark_red{1, 1, {127, 0, 0}};
  CHECK(error_of(tiff_file(1, 1, "\0\xff\xff\x80"s, {PHOTOMETRIC_SEPARATED, 4}), dark_red) == 0);
  CHECK(error_of(tiff_file(1, 1, "\0\0\xff\xff\xff\xff\x80\x80"s, {PHOTOMETRIC_SEPARATED, 4, 16}),
                 dark_red) == 0);
}

TEST_CASE("deep samples that are scaled image by image keep their contrast") {
  CHECK(narrowed<uint16_t>({0, 2048, 4095}, SAMPLEFORMAT_UINT) == Levels{0, 128, 255});
  CHECK(narrowed<uint16_t>({0, 257, 257 * 9}, SAMPLEFORMAT_UINT) == Levels{0, 1, 9});
  CHECK(narrowed<int16_t>({-1000, -600, 1000}, SAMPLEFORMAT_INT) == Levels{0, 51, 255});
  CHECK(narrowed<int8_t>({-100, -60, 100}, SAMPLEFORMAT_INT) == Levels{0, 51, 255});
  CHECK(narrowed<int64_t>({0, 2048, 4095}, SAMPLEFORMAT_INT) == Levels{0, 128, 255});
  CHECK(narrowed<uint32_t>({100'000, 120'000, 200'000}, SAMPLEFORMAT_UINT) == Levels{0, 51, 255});
  CHECK(narrowed<float>({0.2, 0.4, NAN}, SAMPLEFORMAT_IEEEFP) == Levels{51, 102, 0});
  CHECK(narrowed<float>({10, 20, 200}, SAMPLEFORMAT_IEEEFP) == Levels{10, 20, 200});
  CHECK(narrowed<double>({1e-4, 2e-4, 6e-4}, SAMPLEFORMAT_IEEEFP) == Levels{0, 51, 255});
  CHECK(narrowed<uint16_t>({0x3400, 0x3c00}, SAMPLEFORMAT_IEEEFP) == Levels{64, 255});
}

TEST_CASE("a declared no-data value sets no scale") {
  constexpr int floats = SAMPLEFORMAT_IEEEFP;
  const Levels stretched = {0, 51, 255, 0};
  CHECK(narrowed<float>({300.5, 301.5, 305.5, -9999}, floats, "-9999") == stretched);
  CHECK(narrowed<float>({300.5, 301.5, 305.5, 0}, floats, " 0.0 ") == stretched);
  CHECK(narrowed<float>({300.5, 301.5, 305.5, -FLT_MAX}, floats, "-3.40282e+38") == stretched);
  CHECK(narrowed<double>({0.5, 1.5, 5.5, -DBL_MAX}, floats, "-1.79769313486232e+308") == stretched);
  CHECK(narrowed<uint16_t>({0x3400, 0x3c00, 0xf0e2}, floats, "-9999") == Levels{64, 255, 0});
  CHECK(narrowed<float>({10, 200, NAN}, floats, "nan") == Levels{10, 200, 0});
  CHECK(narrowed<float>({-9999, -9999}, floats, "-9999") == Levels{0, 0});
  CHECK(narrowed<int8_t>({10, 100, -128}, SAMPLEFORMAT_INT, "-128") == Levels{10, 100, 0});
  CHECK(narrowed<int16_t>({16, 2048, -32768}, SAMPLEFORMAT_INT, "-32768") == Levels{1, 128, 0});
  CHECK(narrowed<uint16_t>({16, 2048, 65535}, SAMPLEFORMAT_UINT, "65535") == Levels{1, 128, 255});
  CHECK(narrowed<uint32_t>({16, 2048, ~0U}, SAMPLEFORMAT_UINT, "4294967295") ==
        Levels{1, 128, 255});
  CHECK(narrowed<float>({0, 0.5, 2.5}, floats, "none") == Levels{0, 51, 255});
  CHECK(greys_of(row_file<uint16_t>({0, 2048, 0, 65535, 65535, 65535}, {.no_data = "65535"}),
                 unrecorded) == Levels{128, 255});
}

TEST_CASE("a volume in deep tiles gives its first slice") {
  const TiffKind kind{.photometric = PHOTOMETRIC_MINISBLACK,
                      .channels = 1,
                      .tiled = true,
                      .compression = COMPRESSION_NONE,
                      .depth = 4};
  CHECK(greys_of(row_file<uint8_t>({10, 200}, kind), unrecorded) == Levels{10, 200});
  CHECK_THROWS_AS(greys_of(row_file<uint8_t>({10, 200}, kind)), image::BrokenImage);
}

TEST_CASE("premultiplied alpha is divided out at every depth") {
  const bool is_grey = GENERATE(false, true);
  TiffKind kind{.photometric = is_grey ? PHOTOMETRIC_MINISBLACK : PHOTOMETRIC_RGB,
                .channels = is_grey ? 2 : 4,
                .planar = GENERATE(false, true),
                .last_band = EXTRASAMPLE_ASSOCALPHA};
  const auto seen = [&]<typename T>(T, double scale) {
    std::vector<T> row;
    for (const auto& [colour, alpha] : {std::pair(20, 51), {200, 255}, {0, 0}}) {
      row.insert(row.end(), kind.channels - 1, static_cast<T>(colour * scale));
      row.push_back(static_cast<T>(alpha * scale));
    }
    return greys_of(row_file(row, kind), unrecorded);
  };
  CHECK(seen(uint8_t{}, 1) == Levels{100, 200, 0});
  CHECK(seen(uint16_t{}, 257) == Levels{100, 200, 0});
  kind.format = SAMPLEFORMAT_IEEEFP;
  CHECK(seen(float{}, 1.0 / 255) == Levels{100, 200, 0});
}

TEST_CASE("every encoding of Lab gives white, black and a colour") {
  // L* 100 and 0, then (60, 34, -40), whose sRGB is from Pillow.
  const Image expected{3, 1, {255, 255, 255, 0, 0, 0, 176, 123, 216}};
  TiffKind kind{.photometric = PHOTOMETRIC_CIELAB, .planar = GENERATE(false, true)};
  CHECK(error_of(row_file<uint8_t>({255, 0, 0, 0, 0, 0, 153, 34, 216}, kind), expected) == 0);
  CHECK(error_of(row_file<uint16_t>({65535, 0, 0, 0, 0, 0, 39321, 8704, 55296}, kind), expected) ==
        0);
  kind.photometric = PHOTOMETRIC_ICCLAB;
  CHECK(error_of(row_file<uint8_t>({255, 128, 128, 0, 128, 128, 153, 162, 88}, kind), expected) ==
        0);
  CHECK(error_of(
            row_file<uint16_t>({65280, 32768, 32768, 0, 32768, 32768, 39168, 41472, 22528}, kind),
            expected) == 0);
  kind.photometric = PHOTOMETRIC_ITULAB;
  CHECK(error_of(row_file<uint8_t>({255, 128, 96, 0, 128, 96, 153, 179, 45}, kind), expected) == 0);
  kind = {.photometric = PHOTOMETRIC_CIELAB, .format = SAMPLEFORMAT_IEEEFP};
  CHECK(error_of(row_file<float>({100, 0, 0, 0, 0, 0, 60, 34, -40}, kind), expected) == 0);
  CHECK(greys_of(row_file<uint8_t>({255, 0}, {PHOTOMETRIC_ICCLAB, 1})) == Levels{255, 0});
}

TEST_CASE("bands beyond the picture's are counted") {
  const auto [photometric, channels, last_band, dropped] =
      GENERATE(table<int, int, int, int>({{PHOTOMETRIC_MINISBLACK, 3, 0, 2},
                                          {PHOTOMETRIC_MINISBLACK, 13, 0, 12},
                                          {PHOTOMETRIC_MINISBLACK, 2, EXTRASAMPLE_UNASSALPHA, 0},
                                          {PHOTOMETRIC_RGB, 4, EXTRASAMPLE_UNSPECIFIED, 1},
                                          {PHOTOMETRIC_RGB, 7, 0, 4},
                                          {PHOTOMETRIC_SEPARATED, 4, 0, 0},
                                          {PHOTOMETRIC_SEPARATED, 5, 0, 1}}));
  const TiffKind kind{.photometric = photometric,
                      .channels = channels,
                      .planar = GENERATE(false, true),
                      .last_band = last_band};
  CAPTURE(photometric, channels, kind.planar);
  CHECK(losses_of(row_file(std::vector<uint8_t>(channels), kind)).bands == dropped);
  CHECK(losses_of(row_file(std::vector<uint16_t>(channels), kind)).bands == dropped);
}

TEST_CASE("further pages and masks are noticed, and overviews are not") {
  const bool is_child = GENERATE(false, true);
  CHECK(losses_of(two_pages(0, is_child)).has_more_pages);
  CHECK_FALSE(losses_of(two_pages(FILETYPE_REDUCEDIMAGE, is_child)).has_more_pages);
  CHECK(losses_of(two_pages(FILETYPE_MASK, is_child)).alpha == image::Omitted::Alpha::dropped);
}

}  // namespace swav::test
