#include <algorithm>

#include "image/codecs/codecs.h"
#include "image/decode.h"
#include "image/raster.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch.h"

namespace swav::fuzz {

// Telling the format, the headers that are read here, and the code around the codec libraries.
void parse(std::string_view input) {
  image::orientation_of(input, input);
  image::lists_more_pictures(input);
  for (const image::Format* format : image::all_formats()) {
    const image::Header header = format->read_header ? format->read_header(input) : image::Header();
    if (header.extract_plane) header.extract_plane(input, image::Plane::alpha);
  }
  try {
    if (input.size() % 4 == 1 || input.starts_with("\x93NUMPY")) {
      image::Raster raster;
      image::decode_raster(
          input, raster, input.size() % 8 == 1 ? image::Palette::indices : image::Palette::colours);
      require(std::ssize(raster.values) == int64_t{raster.bands} * raster.width * raster.height,
              "a raster has the values that its size says");
      return;
    }
    // By the length, so that mutations reach both the full and the reduced decoders.
    const image::Image image = image::decode(
        input, input.size() % 3 == 0 ? image::Detail() : image::Detail{.short_side = 1},
        {.scales_each_image = input.size() % 5 == 0,
         .extra_bands = image::Decoding::ExtraBands::drop});
    require(image.width > 0 && std::ssize(image.pixels) == int64_t{3} * image.width * image.height,
            "an image has the pixels that its size says");
  } catch (const image::BrokenImage& error) {
    throw InputError("{}", error.what());
  }
}

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  image::Image image;
  image.reshape(9, 6);
  for (size_t i = 0; i < image.pixels.size(); ++i) image.pixels[i] = i * 7;
  std::vector<std::string> files = {"P2\n# note\n2 2\n1000\n0 1 500 1000\n"};
  files.push_back(
      "\x93NUMPY\1\0\x3f\0{'descr': '<u2', 'fortran_order': False, 'shape': (5, 6, 2), }\n"s +
      std::string(120, 'a'));
  for (const char* extension : {".jpg", ".png", ".tif", ".bmp", ".webp", ".ppm", ".avif", ".gif"})
    files.push_back(image::encode(image, extension));
  const std::string turned =
      "\xff\xe1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s;
  files.push_back(std::string(files[2]).insert(2, turned));
  for (const fs::path& path :
       fs::directory_iterator(test::source_dir() / "tests/fixtures/pillow/decode")) {
    if (!path.stem().has_extension()) files.push_back(read_file(path));
  }
  std::ranges::sort(files);  // A folder's order differs between machines.
  return files;
}

}  // namespace swav::fuzz
