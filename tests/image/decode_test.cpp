#include "image/decode.h"

#include <array>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/random.h"
#include "image/format.h"
#include "tests/image/encoders.h"
#include "tests/image/pictures.h"
#include "tests/support/scratch.h"

namespace swav::test {
namespace {

// A distribution's OpenCV may be built without these. Animated WebP came in the same release as
// GIF.
bool lacks_codec(const fs::path& name) {
  if (name == "frames.webp") return lacks_codec("any.gif");
  return (name.extension() == ".gif" || name.extension() == ".avif") &&
         opencv_file(slopes(8, 8), name.extension()).empty();
}

using namespace std::string_literals;
using Catch::Matchers::ContainsSubstring;
using image::BrokenImage;
using image::decode;
using Alpha = image::Omitted::Alpha;

constexpr int width = 37;
constexpr int height = 21;

std::vector<std::string> one_of_each_format() {
  const Image image = noise(width, height);
  std::vector files = {jpeg_file(image), jpeg_file(image, {.progressive = true}),
                       tiff_file(width, height, samples_of(image, 3), {}),
                       tiff_file(width, height, samples_of<uint16_t>(image, 3), {.bits = 16})};
  for (const char* extension : {".png", ".webp", ".bmp", ".ppm", ".avif", ".gif"}) {
    files.push_back(opencv_file(image, extension));
  }
  std::erase(files, "");
  return files;
}

}  // namespace

TEST_CASE("JPEG gives the right colours in every colour model") {
  const Image image = slopes(width, height);
  CHECK(error_of(jpeg_file(image), image) <= 4);
  CHECK(error_of(jpeg_file(image, {.progressive = true}), decode(jpeg_file(image))) == 0);
  CHECK(error_of(jpeg_file(grey_of(image), {JpegKind::grey}), grey_of(image)) <= 1);
  CHECK(error_of(jpeg_file(image, {JpegKind::cmyk}), image) <= 4);
  CHECK(error_of(jpeg_file(image, {JpegKind::ycck}), image) <= 4);
}

TEST_CASE("PNG gives the reference pixels at any depth, with or without alpha") {
  const Image image = noise(width, height);
  const int channels = GENERATE(1, 2, 3, 4);
  constexpr std::array types = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGBA};
  PngKind kind{.color_type = types[channels - 1], .interlaced = GENERATE(false, true)};
  const Image reference = channels < 3 ? grey_of(image) : image;
  CHECK(error_of(png_file(width, height, samples_of(image, channels), kind), reference,
                 unrecorded) == 0);
  kind.bits = 16;
  for (const int scale : {257, 256, 16, 4, 1}) {
    const std::string samples = samples_of<uint16_t>(image, channels, scale);
    CHECK(error_of(png_file(width, height, samples, kind), reference, unrecorded) == 0);
  }
}

TEST_CASE("PNG palettes and few bits expand") {
  const PngKind kind{.color_type = PNG_COLOR_TYPE_PALETTE, .bits = 2, .palette = "abcdefghi"};
  CHECK(samples_of(decode(png_file(3, 1, "\2\0\1"s, kind)), 3) ==
        "ghi\xff\xff\xff"
        "def");
  CHECK(greys_of(png_file(3, 1, "\3\0\1"s, {PNG_COLOR_TYPE_GRAY, 2})) == std::vector{255, 0, 85});
}

TEST_CASE("a 16-bit PNG's colour key sets no scale") {
  const PngKind kind{.color_type = PNG_COLOR_TYPE_GRAY, .bits = 16, .key = 65535};
  CHECK(greys_of(png_file(3, 1, "\x10\0\0\x08\xff\xff"s, kind), unrecorded) ==
        std::vector{1, 128, 255});
}

TEST_CASE("files come out as Pillow reads them, and tell what they lose") {
  int files = 0;
  int skipped = 0;
  for (const fs::path& path :
       fs::directory_iterator(source_dir() / "tests/fixtures/pillow/decode")) {
    const std::string name = path.filename();
    if (path.stem().has_extension()) continue;
    CAPTURE(name);
    ++files;
    if (lacks_codec(name)) {
      ++skipped;
      continue;
    }
    image::Decoded decoded;
    decode(read_file(path), {}, decoded, unrecorded);
    // Builds of libavif round differently, and so do conversions of Lab.
    const int slack = name.ends_with(".avif") ? 2 : static_cast<int>(name == "lab.tif");
    CHECK(largest_difference(decoded.image, from_pillow("decode/" + name)) <= slack);
    CHECK(decoded.full_width == decoded.image.width);
    CHECK(decoded.omitted.bands == 0);
    CHECK(decoded.omitted.has_more_pages == (name == "frames.tif"));
    CHECK(decoded.omitted.has_more_frames == (name.starts_with("frames") && name != "frames.tif"));
    CHECK((decoded.omitted.alpha == Alpha::dropped) == name.starts_with("alpha"));
  }
  CHECK(files == 35);
  if (skipped > 0) SKIP("this OpenCV has no codec for " << skipped << " of the files");
}

TEST_CASE("ink that exists only in alpha is drawn") {
  const std::string name =
      GENERATE("rgb.png", "grey.png", "palette.png", "palette.gif", "rgb.tif", "grey.tif",
               "palette.tif", "lossless.webp", "lossy.webp", "rgb.avif", "grey.avif");
  CAPTURE(name);
  if (lacks_codec(name)) {
    CHECK_THROWS_WITH(decode(pillow_file("ink/" + name)),
                      Catch::Matchers::ContainsSubstring("OpenCV has no"));
    SKIP("this OpenCV has no codec for it");
  }
  image::Decoded decoded;
  decode(pillow_file("ink/" + name), {}, decoded, GENERATE(image::Decoding(), unrecorded));
  CHECK(largest_difference(decoded.image, from_pillow("ink")) == 0);
  CHECK(decoded.omitted.alpha == Alpha::flattened);
}

TEST_CASE(
    "where alpha is dropped, light ink is drawn on black, and colours that show anything are "
    "left") {
  const auto seen = [](const std::string& samples) {
    return greys_of(png_file(3, 1, samples, {PNG_COLOR_TYPE_GA}), unrecorded);
  };
  CHECK(seen("\xff\0\xff\x80\xff\xff"s) == std::vector{0, 128, 255});
  CHECK(seen("\x09\0\x09\0\0\xff"s) == std::vector{9, 9, 0});
  CHECK(seen("\0\0\1\xff\0\xff"s) == std::vector{0, 1, 0});
  CHECK(seen("\7\0\7\0\7\0"s) == std::vector{7, 7, 7});
}

TEST_CASE("a BMP's alpha counts") {
  std::string file = "BM\x82\0\0\0\0\0\0\0\x7a\0\0\0\x6c\0\0\0\2\0\0\0\1\0\0\0\1\0\x20\0\3"s;
  file.resize(54);
  file += "\0\0\xff\0\0\xff\0\0\xff\0\0\0\0\0\0\xff"s;  // the masks of red, green, blue and alpha
  file.resize(122);
  CHECK(greys_of(file + "\0\0\0\xff\0\0\0\0"s) == std::vector{0, 255});
  CHECK(greys_of(file + "\0\1\0\xff\0\2\0\x80"s) == std::vector{1, 128});
  CHECK(greys_of(file + "\0\1\0\0\0\2\0\0"s) == std::vector{1, 2});
}

TEST_CASE("PNM is scaled by its own white") {
  const std::vector<int> expected = {0, 51, 255};
  CHECK(greys_of("P2\n# made by hand\n3 1\n1000\n0 200 1000") == expected);
  CHECK(greys_of("P5 3 1 15\n\0\3\17"s) == expected);
  CHECK(greys_of("P5 3 1 1000\n\0\0\0\xc8\x03\xe8"s) == expected);
  CHECK(greys_of("P3 1 1 255\r\n1 2 3\r\n") == std::vector{2});
  CHECK(greys_of("P1 2 2\n01\n1 1") == std::vector{255, 0, 0, 0});
  CHECK(greys_of("P4 2 2\n\x40\xc0") == std::vector{255, 0, 0, 0});
}

TEST_CASE("WebP, BMP, PPM and AVIF give their pixels") {
  const std::string extension = GENERATE(".webp", ".bmp", ".ppm", ".avif");
  const Image image = slopes(64, 48);
  const std::string file = opencv_file(image, extension);
  if (file.empty()) SKIP("this OpenCV cannot write " << extension);
  CHECK(error_of(file, image) <= (extension == ".avif" ? 8 : 0));
}

TEST_CASE("every orientation comes out upright") {
  const int orientation = GENERATE(range(1, 9));
  CAPTURE(orientation);
  const Image image = slopes(64, 48);
  const Image stored = stored_for(image, orientation);
  const std::string exif = exif_with(orientation, orientation % 2 == 0);
  const std::string samples = samples_of(stored, 3);
  CHECK(error_of(jpeg_file(stored, {.exif = exif}), image) <= 4);
  CHECK(error_of(png_file(stored.width, stored.height, samples, {.exif = exif}), image) == 0);
  CHECK(error_of(tiff_file(stored.width, stored.height, samples, {.orientation = orientation}),
                 image) == 0);
  const std::string webp = opencv_file(stored, ".webp", exif);
  if (webp.empty()) SKIP("this OpenCV cannot write WebP");
  CHECK(error_of(webp, image) == 0);
  const std::string avif = opencv_file(stored, ".avif", exif);
  if (avif.empty()) SKIP("this OpenCV cannot write AVIF");
  CHECK(error_of(avif, image) <= 8);
}

TEST_CASE("a JPEG is reduced only as far as its detail allows") {
  const std::string file = jpeg_file(slopes(160, 320), {.exif = exif_with(6)});
  const auto width_for = [&](image::Detail need) { return decode(file, need).width; };
  CHECK(width_for({}) == 320);
  CHECK(width_for({.short_side = 81}) == 320);
  CHECK(width_for({.short_side = 80}) == 160);
  CHECK(width_for({.short_side = 1, .area = 80 * 40}) == 80);
  CHECK(width_for({.short_side = 1}) == 40);
  CHECK(largest_difference(decode(file, {.short_side = 80}), stored_for(slopes(80, 160), 8)) <= 6);
}

TEST_CASE("a cut-off file is broken, never half grey") {
  for (const std::string& file : one_of_each_format()) {
    for (size_t size = 0; size < file.size() * 9 / 10; size += 1 + size / 8) {
      CAPTURE(file.substr(0, 12), size);
      CHECK_THROWS_AS(decode(file.substr(0, size)), BrokenImage);
    }
  }
  const std::string progressive = jpeg_file(noise(width, height), {.progressive = true});
  CHECK_THROWS_AS(decode(progressive.substr(0, progressive.rfind("\xff\xda"))), BrokenImage);
  if (one_of_each_format().size() < 10) SKIP("this OpenCV cannot write every format");
}

TEST_CASE("a file that has all its pixels is readable") {
  const Image image = noise(width, height);
  const std::string jpeg = jpeg_file(image);
  const std::string png = encode(image, ".png");
  CHECK(error_of(jpeg.substr(0, jpeg.size() - 2), decode(jpeg)) == 0);
  CHECK(error_of(jpeg + "a camera's video", decode(jpeg)) == 0);
  CHECK(error_of(jpeg.substr(0, 20) + "junk" + jpeg.substr(20), decode(jpeg)) == 0);
  CHECK(error_of(png.substr(0, png.size() - 12), image) == 0);
}

TEST_CASE("a file with flipped bytes gives a picture or a reason") {
  Random random(1, Purpose::generated_images);
  for (const std::string& whole : one_of_each_format()) {
    for (int trial = 0; trial < 40; ++trial) {
      std::string file = whole;
      file[random.below(trial % 2 == 0 ? 200 : std::ssize(file))] ^= 1 << random.below(8);
      try {
        const Image image = decode(file);
        CHECK(std::ssize(image.pixels) == int64_t{image.width} * image.height * 3);
      } catch (const BrokenImage& error) {
        CHECK_FALSE(std::string_view(error.what()).empty());
      }
    }
  }
}

TEST_CASE("each format has its own extensions, and a signature if it can be read") {
  for (const image::Format* format : image::all_formats()) {
    INFO(format->name);
    const std::string name = "a." + std::string(format->usual_extension());
    CHECK(image::format_of_name(name) == (format->is_array() ? nullptr : format));
    CHECK(image::has_array_name(name) == format->is_array());
    CHECK((format->matches || !format->is_readable()));
  }
}

TEST_CASE("what cannot be decoded says why") {
  CHECK_THROWS_WITH(decode(""), ContainsSubstring("empty"));
  CHECK_THROWS_WITH(decode("<!DOCTYPE html>"), ContainsSubstring("web page"));
  CHECK_THROWS_WITH(decode("\0\0\0\x18"
                           "ftypheic\0\0\0\0mif1heic"s),
                    ContainsSubstring("HEIC"));

  std::string jpeg = jpeg_file(noise(8, 8));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "NNNN");
  std::string bmp = opencv_file(noise(8, 8), ".bmp");
  bmp.replace(18, 8, "NN\0\0NN\0\0"s);
  for (const std::string& file : {jpeg, bmp, "P6 20046 20046 255\n"s, "GIF89aNNNN"s}) {
    CHECK_THROWS_WITH(decode(file), ContainsSubstring("20046 x 20046 pixels is over the limit"));
  }
}

}  // namespace swav::test
