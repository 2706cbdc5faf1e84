#include "init/reading.h"

#include <algorithm>

#include "base/log.h"
#include "dataset/reader.h"
#include "dataset/survey.h"

namespace swav::init {
namespace {

constexpr int64_t images_read = 32;
constexpr int usual_tile = 256;
constexpr int least_scene = 6500;  // pixels on the short side
constexpr int64_t few_scenes = 8;
constexpr double most_contrast_ratio = 3;  // between volumes in one unit

// Scenes are far larger than photos, or else too few to learn from whole.
bool are_scenes(const dataset::ImageSet& set) try {
  const image::Window extent = dataset::ImageReader(set).extent(set.size() / 2);
  return std::min(extent.width, extent.height) >=
         (set.size() < few_scenes ? 4 * usual_tile : least_scene);
} catch (const image::BrokenImage&) {
  return false;
}

// DICOM names its modality. NIfTI does not, so the contrast of the volumes' middle slices tells,
// without the tenth at either end.
bool lacks_common_unit(const dataset::ImageSet& set, std::optional<double> no_data) {
  if (set.volume(set.size() / 2).is_mri) return true;
  std::vector<int64_t> middles;
  for (int64_t image = 0; image < set.size(); ++image) {
    if (set.slice(image) == set.volume(image).slices / 2) middles.push_back(image);
  }
  const dataset::ImageSet few = dataset::sample(set.subset(middles), images_read);
  std::vector<double> contrasts;
  for (int64_t image = 0; image < few.size(); ++image) {
    const dataset::ImageSet one =
        few.subset({&image, 1}).read_as({.channels = {"all"}, .no_data = no_data});
    const dataset::Survey found = dataset::survey(one, 1);
    for (const auto& [bands, ranges] : found.ranges) {
      if (ranges.front().stddev() > 0) contrasts.push_back(ranges.front().stddev());
    }
  }
  if (contrasts.empty()) return false;
  std::ranges::sort(contrasts);
  const size_t odd = contrasts.size() / 10;
  return contrasts[contrasts.size() - 1 - odd] > most_contrast_ratio * contrasts[odd];
}

}  // namespace

image::Reading choose_reading(const Inputs& s, const config::Builder& config,
                              const dataset::ImageSet& set) {
  config::Builder own = config;
  own.set("data.channels", "all");
  config::Reader reader(own.node());
  image::Reading reading;
  reading.read(reader.root().section("data"));
  if (!config.given("data.tile") && !s.task() && are_scenes(set)) reading.tile = usual_tile;
  if (reading.is_rgb()) return reading;
  const bool is_given =
      config.given("data.channels") || !reading.windows.empty() || reading.has_z_scores;
  if (s.initial && !is_given &&
      !(config.given("data.z_score") && s.initial->spec.reading.has_z_scores)) {
    image::Reading followed = s.initial->spec.reading;
    if (!followed.is_rgb() || !followed.decoding.value_range.empty()) {
      log::info("reading images as the initial weights did; data.channels chooses another way");
      followed.tile = reading.tile;
      return followed;
    }
  }
  if (!is_given) {
    image::Reading tried = dataset::lenient_reading(reading.tile);
    tried.skips_empty = false;
    const dataset::ImageSet few =
        dataset::sample(set, reading.tile > 0 ? 1 : images_read).read_as(tried);
    const dataset::Survey found = dataset::survey(dataset::sample(few, images_read), 4);
    if (2 * found.richer <= found.readable || config.given("data.value_range"))
      return {
          .tile = reading.tile, .skips_empty = reading.skips_empty, .decoding = reading.decoding};
  }
  const bool is_open = !config.given("data.z_score") && reading.windows.empty() &&
                       reading.mean.empty() && reading.stddev.empty();
  reading = dataset::measure_bands(set, reading);
  if (is_open && lacks_common_unit(set, reading.no_data)) {
    log::info("these scans have no common unit, so each image is z-scored (data.z_score)");
    reading.take_z_scores();
  }
  constexpr int sentinel_2 = 13;
  if (reading.rgb_bands.empty() && reading.channels.word == "all" && reading.bands == sentinel_2)
    reading.rgb_bands = {3, 2, 1};
  return reading;
}

}  // namespace swav::init
