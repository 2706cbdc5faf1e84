#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "image/image.h"

// Classes and heat maps in colour, on RGB images.
namespace swav::image {

constexpr int no_class = 255;  // in a mask

std::array<uint8_t, 3> class_colour(int number);

// Nothing unless the word is written `#rrggbb`.
std::optional<std::array<uint8_t, 3>> parse_colour(std::string_view word);

// The class's colour, unless the label starts with a colour, as `#ff0000` names a class of colour
// masks.
std::array<uint8_t, 3> overlay_colour(std::string_view label, int number);

// In these, `classes` and `heat` have the image's size.

void tint(Image& image, std::span<const uint8_t> classes, std::span<const std::string> names);

// Outlines the regions of each class, and writes its name inside the widest. If there is a
// `background` class, that is left as it is, and the others are outlined and named from outside so
// as to hide nothing.
void draw_regions(Image& image, std::span<const uint8_t> classes,
                  std::span<const std::string> names, int background);

struct DrawnBox {
  std::array<double, 4> corners;  // left, top, right and bottom, in pixels
  int number;                     // of its class
  std::string label;
};

// Each label goes where it hides the least of the boxes and of the labels before it.
void draw_boxes(Image& image, std::span<const DrawnBox> boxes);

// What an overlay calls a class: its name, or its number if the font lacks a letter of that.
std::string label_of(const std::string& name, int number);

// A heat map has 8-bit levels on a fixed scale, and those above this one are over the threshold.
constexpr int heat_threshold = 127;

std::array<uint8_t, 3> heat_colour(int level);

// Colours what comes near the threshold, and outlines what is over it.
void draw_heat(Image& image, std::span<const uint8_t> heat);

// A PNG of 8-bit values whose palette has those colours.
std::string encode_mask(std::span<const uint8_t> values, int width, int height,
                        std::array<uint8_t, 3> (*colour_of)(int) = class_colour);

// With its long side at most `most`.
Image shrunk(const Image& image, int most);

}  // namespace swav::image
