#pragma once

#include <array>
#include <span>
#include <string>

#include "image/image.h"

// Classes in colour, on RGB images.
namespace swav::image {

constexpr int no_class = 255;  // in a mask

std::array<uint8_t, 3> class_colour(int number);

// `classes` has the image's size.
void tint(Image& image, std::span<const uint8_t> classes);

// Left, top, right and bottom, in pixels.
void draw_box(Image& image, const std::array<double, 4>& corners, int number);

// A PNG whose palette has the classes' colours.
std::string encode_mask(std::span<const uint8_t> classes, int width, int height);

// With its long side at most `most`.
Image shrunk(const Image& image, int most);

}  // namespace swav::image
