#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "config/section.h"
#include "image/image.h"

namespace swav::image {

constexpr int max_bands = 64;

// How files become a model's input: the keys of `data` that stay with its weights.
struct Reading {
  static constexpr std::array band_keys = {"channels",  "bands",   "band_mean", "band_std",
                                           "rgb_bands", "no_data", "windows",   "z_score"};
  static constexpr std::array tile_keys = {"tile", "skip_empty"};
  static constexpr std::array decoding_keys = {"value_range", "scale_each_image", "alpha",
                                               "extra_bands", "apply_scale"};

  config::WordOrList channels{"rgb"};
  config::Auto<int> bands;   // in each file
  std::vector<double> mean;  // of each channel
  std::vector<double> stddev;
  std::vector<int64_t> rgb_bands;
  std::optional<double> no_data;
  std::vector<std::array<double, 2>> windows;  // each a level and a width, which make a band
  bool has_z_scores = false;
  int tile = 0;
  bool skips_empty = true;
  double most_content_of_empty = 0.02;  // a fraction of a tile's pixels; not a config key
  Decoding decoding;

  void read(config::Section data);

  bool is_rgb() const { return channels.word == "rgb"; }
  bool has_statistics() const { return !mean.empty() && !stddev.empty(); }

  // Whether it makes the same values of a file, before the mean and standard deviation apply.
  bool has_units_of(const Reading& other) const {
    return windows == other.windows && has_z_scores == other.has_z_scores;
  }

  // Turns z-scores on, with the statistics that they have.
  void take_z_scores();

  // The band of each channel.
  std::vector<int64_t> chosen() const;
  int channel_count() const { return is_rgb() ? 3 : static_cast<int>(chosen().size()); }

  // The channels that stand for red, green and blue. In that false-colour view, each runs from
  // black to white over this many standard deviations around its mean.
  std::array<int, 3> shown() const;
  static constexpr double shown_range = 4;
  std::string false_colour_note() const;  // a sentence; empty for RGB
};

}  // namespace swav::image
