#include "image/crops/augment.h"

#include <algorithm>

#include <fmt/format.h>

namespace swav::image {
namespace {

using config::between;
using config::probability;

void read_interval(config::Section section, std::string_view key, std::array<double, 2>& ends,
                   std::string_view description, config::Range range) {
  section.read(key, ends, description, range);
  if (section.has(key) && ends[0] > ends[1]) {
    section.reject(key, fmt::format("must have its smaller end first, got [{}, {}]; swap them",
                                    ends[0], ends[1]));
  }
}

void read_band_distortion(config::Section section, Distortion& d, bool is_rgb) {
  section.read("band_gain", d.band_gain, "Scales each band's values by 1 plus or minus up to this",
               config::fraction);
  section.read("band_offset", d.band_offset,
               "Shifts each band by up to this many standard deviations; 0.1 with bands",
               between(0, 10));
  section.read("band_drop", d.band_drop, "Probability that a band is replaced by its mean",
               config::fraction);
  section.read("noise", d.noise, "Largest standard deviation of Gaussian noise; 0.1 with bands",
               between(0, 10));
  for (const auto& [key, value] : {std::pair("band_gain", d.band_gain),
                                   {"band_offset", d.band_offset},
                                   {"band_drop", d.band_drop},
                                   {"noise", d.noise}}) {
    if (is_rgb && value > 0 && section.has(key))
      section.reject(key, "is for bands; set data.channels to all, or this to 0");
  }
  for (const auto& [key, value] : {std::pair("hue", d.hue), {"solarize", d.solarize}}) {
    if (!is_rgb && value > 0 && section.has(key))
      section.reject(key, "needs data.channels: rgb; set it to 0, and see augment.band_gain");
  }
}

void read_distortion(config::Section section, Distortion& d, bool is_rgb) {
  read_interval(section, "ratio", d.ratio, "Range of a crop's aspect ratio, width over height",
                between(0.01, 100));
  section.read("flip", d.flip, "Probability of mirroring left to right", probability);
  section.read("vertical_flip", d.vertical_flip, "Probability of mirroring top to bottom",
               probability);
  section.read(
      "turn", d.turn,
      "Probability of rotating by 90, 180 or 270 degrees; 0.75 makes all four equally likely",
      probability);
  section.read("jitter", d.jitter, "Probability of colour jitter", probability);
  section.read("jitter_strength", d.jitter_strength,
               "Multiplies brightness, contrast, saturation and hue", between(0, 10));
  section.read("brightness", d.brightness, "Jitter scales brightness by 1 plus or minus up to this",
               between(0, 10));
  section.read("contrast", d.contrast, "Jitter scales contrast by 1 plus or minus up to this",
               between(0, 10));
  section.read("saturation", d.saturation, "Jitter scales saturation by 1 plus or minus up to this",
               between(0, 10));
  section.read("hue", d.hue, "Jitter shifts hue by up to this fraction of the colour circle",
               between(0, 0.5));
  section.read("grayscale", d.grayscale, "Probability of converting to grey", probability);
  section.read("blur", d.blur, "Probability of a Gaussian blur of 0.1 to 2 pixels", probability);
  section.read("solarize", d.solarize, "Probability of inverting all values from 128 up",
               probability);
  read_band_distortion(section, d, is_rgb);

  const bool sets_strength = section.has("jitter_strength");
  if (d.hue * d.jitter_strength > 0.5 && (sets_strength || section.has("hue"))) {
    section.reject(sets_strength ? "jitter_strength" : "hue",
                   fmt::format("makes hue x jitter_strength {:g}, but a hue can shift by 0.5 at "
                               "most; lower either",
                               d.hue * d.jitter_strength));
  }
}

void read_shape(config::Section section, CropGroup& group) {
  section.read("width", group.width, "Width of non-square crops, whose height is then size",
               between(0, 4096));
  section.read("stretch", group.is_stretched,
               "Make ratio relative to the image's own; auto stretches just enough for a crop to "
               "cover a long image, with data.view: whole");
}

void read_group(config::Section section, CropGroup& group, bool is_rgb) {
  section.read("size", group.size, "Side of these crops in pixels", between(1, 4096));
  section.read("count", group.count, "Crops of this kind from each image", between(1, 256));
  read_interval(section, "scale", group.scale,
                "Range of a crop's area, as a fraction of the image's",
                {.low = 0, .high = 1, .excludes_low = true});
  read_distortion(section, group.distortion, is_rgb);
  read_shape(section, group);
  if (group.columns() != group.size && group.distortion.turn > 0)
    section.reject("width", "makes non-square crops, which cannot be rotated; set turn to 0");
}

}  // namespace

int AugmentOptions::crop_count() const {
  int count = 0;
  for (const CropGroup& group : crops) count += group.count;
  return count;
}

int AugmentOptions::largest_size() const {
  return std::ranges::max(crops, {}, &CropGroup::size).size;
}

void read(config::Section section, AugmentOptions& options, bool is_rgb) {
  CropGroup blank;
  if (!is_rgb) {
    blank.distortion = {.brightness = 0,
                        .contrast = 0,
                        .saturation = 0,
                        .hue = 0,
                        .grayscale = 0,
                        .band_offset = 0.1,
                        .noise = 0.1};
  }
  read_distortion(section, blank.distortion, is_rgb);
  read_shape(section, blank);
  for (CropGroup& group : options.crops)
    group = {group.size,       group.count, group.scale,
             blank.distortion, blank.width, blank.is_stretched};
  section.list(
      "crops", options.crops, blank, "Groups of crops; a group may override any key above",
      [is_rgb](config::Section item, CropGroup& group) { read_group(item, group, is_rgb); });
  if (options.crops.empty()) {
    section.reject("crops", "must have at least one group, such as [{size: 224, count: 2}]");
  }
  section.read("mean", options.mean, "Subtracted from red, green and blue, which run from 0 to 1",
               between(0, 1));
  section.read("std", options.std, "Standard deviations that then divide red, green and blue",
               config::above(0));
}

}  // namespace swav::image
