#pragma once

#include <cstdio>

#include <jpeglib.h>

#include "image/image.h"

namespace swav::image::jpeg {

// Decodes a camera's JPEG at a quarter or an eighth of its size, faster than libjpeg does. `header`
// has read as far as the first scan, from memory, and is left so. False for any other kind of file
// or at any oddity: libjpeg then decides.
bool decode_reduced(const jpeg_decompress_struct& header, int reduction, Image& out);

}  // namespace swav::image::jpeg
