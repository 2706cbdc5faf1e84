#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "image/raster.h"

namespace swav::image {

// The tags that place a GeoTIFF on the earth, as their bytes in the machine's order.
using Georeferencing = std::map<uint32_t, std::string>;

// Empty for any other file. Throws BrokenImage.
Georeferencing read_georeferencing(const FilePart& part);

// A GeoTIFF of class numbers, [height, width], with the palette of a PNG mask.
std::string encode_geotiff_mask(std::span<const uint8_t> classes, int width, int height,
                                const Georeferencing& place);

}  // namespace swav::image
