#include "image/reading.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace swav::image {
namespace {

void check_bands(config::Section data, const Reading& reading) {
  const std::vector<int64_t> chosen = reading.chosen();
  if (chosen.empty()) return;
  if (const int64_t last = std::ranges::max(chosen); last >= reading.bands.value_or(max_bands)) {
    data.reject("channels",
                fmt::format("has band {}, but the images have {}, which are counted from 0", last,
                            *reading.bands));
  }
  for (const auto& [key, values] :
       {std::pair("band_mean", &reading.mean), {"band_std", &reading.stddev}}) {
    if (values->empty() || values->size() == chosen.size()) continue;
    data.reject(
        key,
        fmt::format("has {} numbers for {} channels; give one for each, or [] to estimate them",
                    values->size(), chosen.size()));
  }
  const auto is_large = [](double statistic) { return std::abs(statistic) > 2; };
  if (reading.has_z_scores && (std::ranges::any_of(reading.mean, is_large) ||
                               std::ranges::any_of(reading.stddev, is_large))) {
    data.reject("z_score",
                "removes the unit that data.band_mean and data.band_std are in; for a new run, set "
                "those to [], or give data.z_score to `swav-train init`");
  }
  const auto is_chosen = [&](int64_t band) { return std::ranges::count(chosen, band) > 0; };
  if (!reading.rgb_bands.empty() &&
      (reading.rgb_bands.size() != 3 || !std::ranges::all_of(reading.rgb_bands, is_chosen)))
    data.reject("rgb_bands",
                "must be three of the bands in data.channels, counted from 0 in the file");
}

void read_decoding(config::Section data, Decoding& decoding) {
  const std::vector<double>& range = decoding.value_range;
  data.read("value_range", decoding.value_range,
            "The 16-bit or float values that are black and white in RGB; [] measures a sample");
  if (!range.empty() && (range.size() != 2 || range[0] >= range[1]))
    data.reject("value_range", "must be a lower and a higher value, such as [0, 4095]");
  data.read("scale_each_image", decoding.scales_each_image,
            "Without a value_range, scale each image on its own, which loses its brightness");
  data.choose("alpha", decoding.alpha,
              "Lay transparent pixels on a plain background, or show the colours that they hide",
              {"flatten", "drop"});
  data.choose("extra_bands", decoding.extra_bands,
              "Whether a TIFF with bands or pages that data.channels has no room for is refused",
              {"refuse", "drop"});
  data.read(
      "apply_scale", decoding.applies_scale,
      "Apply the scale and offset that a GeoTIFF, DICOM or NIfTI file declares for its samples");
}

}  // namespace

void Reading::read(config::Section data) {
  const config::Range band = config::between(0, max_bands - 1);
  data.read("channels", channels,
            "rgb is 8-bit colour; all, or bands counted from 0, keeps their true values", band);
  data.read("bands", bands, "The bands that each file must have; auto is the commonest count",
            config::between(1, max_bands));
  data.read("band_mean", mean, "Subtracted from each channel; [] estimates it from a sample");
  data.read("band_std", stddev, "Then divides each channel; [] estimates it too", config::above(0));
  data.read("rgb_bands", rgb_bands,
            "The bands that pictures, teachers and RGB weights take for red, green and blue; [] is "
            "the first three",
            band);
  data.read("no_data", no_data, "The value of a missing sample, in files that do not declare one");
  data.read("windows", windows,
            "CT windows as [level, width], such as [[40, 400], [-600, 1500]]; each becomes a band");
  if (std::ranges::any_of(windows, [](const auto& window) { return window[1] <= 0; }))
    data.reject("windows", "must each be a level and a width above 0, such as [40, 400]");
  data.read("z_score", has_z_scores,
            "First bring each band of each image to a mean of 0 and a standard deviation of 1, for "
            "values with no common unit, such as MRI's");
  data.read("tile", tile, "Cut larger images into tiles with this side; 0 does not",
            config::between(0, 8192));
  data.read("skip_empty", skips_empty, "Leave out tiles that are blank or hold no data");
  read_decoding(data, decoding);
  if (tile > 0 && tile < 8) data.reject("tile", "must be 0 or at least 8; 256 is usual");
  const bool is_list = channels.word.empty() && !channels.numbers.empty() &&
                       std::ssize(channels.numbers) <= max_bands;
  if (!is_rgb() && channels.word != "all" && !is_list) {
    data.reject("channels",
                "must be rgb, all, or a list of 1 to 64 bands counted from 0, such as [3, 2, 1]");
  } else if (!is_rgb()) {
    check_bands(data, *this);
  } else if (bands || !mean.empty() || !stddev.empty() || !rgb_bands.empty() || no_data ||
             !windows.empty() || has_z_scores) {
    data.reject("channels",
                "is rgb, which has no use for data.bands, band_mean, band_std, rgb_bands, "
                "no_data, windows or z_score; set it to all, or remove those");
  }
}

void Reading::take_z_scores() {
  has_z_scores = true;
  mean.assign(channel_count(), 0);
  stddev.assign(mean.size(), 1);
}

std::vector<int64_t> Reading::chosen() const {
  if (channels.word.empty()) return channels.numbers;
  std::vector<int64_t> all(bands.value_or(mean.size()));
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::array<int, 3> Reading::shown() const {
  const std::vector<int64_t> own = chosen();
  std::array<int, 3> places{};
  for (int colour = 0; colour < 3; ++colour) {
    places.at(colour) =
        rgb_bands.empty()
            ? colour % channel_count()
            : static_cast<int>(std::ranges::find(own, rgb_bands.at(colour)) - own.begin());
  }
  return places;
}

std::string Reading::false_colour_note() const {
  if (is_rgb()) return {};
  const auto band = [&](int colour) { return chosen().at(shown().at(colour)); };
  return fmt::format(
      "Pictures are in false colour: bands {}, {} and {} are red, green and blue, each over {:g} "
      "standard deviations either side of its mean.",
      band(0), band(1), band(2), shown_range / 2);
}

}  // namespace swav::image
