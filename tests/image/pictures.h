#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "image/image.h"

namespace swav::test {

using image::Image;

Image noise(int width, int height, uint64_t seed = 0);

// The noise that tests/fixtures/pillow/write.py also makes.
Image scramble(int width, int height);

// The bytes of a file that this script wrote, and the picture in one named `name`.png.
std::string pillow_file(const std::string& name);
Image from_pillow(const std::string& name);

// Slopes that differ by channel and direction, which lossy formats keep well.
Image slopes(int width, int height);

// The red channel in all three.
Image grey_of(Image image);

// What a camera stores for an upright picture when it writes this EXIF orientation.
Image stored_for(const Image& upright, int orientation);

// 256 if the sizes differ.
int largest_difference(const Image& a, const Image& b);

// These decode `file`. The greys are its green channel.
int error_of(const std::string& file, const Image& expected, const image::Decoding& decoding = {});
std::vector<int> greys_of(const std::string& file, const image::Decoding& decoding = {});

// The rules of a model without a preprocessing record, which leave the stored colours as Pillow
// does.
inline const image::Decoding unrecorded{.scales_each_image = true,
                                        .alpha = image::Decoding::Alpha::drop,
                                        .extra_bands = image::Decoding::ExtraBands::drop,
                                        .applies_scale = false};

}  // namespace swav::test
