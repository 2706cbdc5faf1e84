#include "dataset/survey.h"

#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/listing.h"
#include "dataset/reader.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// A reduced picture of a few pixels says nothing of the full one.
bool is_blank(const image::Image& image) {
  const std::vector<uint8_t>& values = image.pixels;
  return values.size() >= 3 * 16 && std::equal(values.begin() + 3, values.end(), values.begin());
}

std::vector<BandRange> ranges_of(const image::Raster& raster) {
  std::vector<BandRange> ranges(raster.bands);
  const auto for_each_value = [&](auto use) {
    for (size_t i = 0; i < raster.values.size(); i += raster.bands) {
      for (int band = 0; band < raster.bands; ++band) {
        if (const double value = raster.values[i + band]; !std::isnan(value))
          use(ranges[band], value);
      }
    }
  };
  for_each_value([](BandRange& range, double value) {
    range = {range.count + 1, std::min(range.least, value), std::max(range.most, value),
             range.mean + value};
  });
  for (BandRange& range : ranges) range.mean /= std::max(range.count, 1.0);
  for_each_value(
      [](BandRange& range, double value) { range.squares += std::pow(value - range.mean, 2); });
  return ranges;
}

// Null for a picture whose bands cannot be read, and need not be.
const image::Raster* raster_of(const ImageSet& images, int64_t image, ImageReader& reader,
                               bool has_picture) try {
  const image::Raster& raster = reader.raster(image);
  image::require_bands(raster, images.reading());
  return &raster;
} catch (const image::BrokenImage&) {
  if (has_picture) return nullptr;
  throw;
}

void add_size(Survey& found, int width, int height) {
  ++found.widths.counts[width];
  ++found.heights.counts[height];
  ++found.short_sides.counts[std::min(width, height)];
}

void add_bands(Survey& found, const image::Raster* raster, const std::vector<BandRange>& ranges,
               const image::Decoded* picture) {
  ++found.bands[raster ? raster->bands : 3];
  ++found.depths[raster ? raster->depth : "uint8"];
  if (!raster) return;
  // As bands, a cut-out would show what it hides.
  const bool is_cut_out = picture && picture->omitted.alpha != image::Omitted::Alpha::none;
  found.richer += !picture || picture->omitted.bands > 0 || raster->pages > 1 ||
                  (raster->depth != "uint8" && !is_cut_out);
  std::vector<BandRange>& all = found.ranges[raster->bands];
  all.resize(ranges.size());
  for (size_t band = 0; band < ranges.size(); ++band) all[band].add(ranges[band]);
}

void add_picture(Survey& found, const ImageSet& images, int64_t image,
                 const image::Decoded& picture) {
  const auto count = [&](Finding& finding) {
    if (finding.images++ > 0 && finding.first < image) return;
    finding.first = image;
    finding.first_name = images.name(image);
  };
  add_size(found, picture.full_width, picture.full_height);
  if (is_blank(picture.image)) count(found.blank);
  const image::Omitted& omitted = picture.omitted;
  if (omitted.bands > 0) count(found.dropped_bands);
  found.max_bands_dropped = std::max(found.max_bands_dropped, omitted.bands);
  if (omitted.has_more_pages) count(found.dropped_pages);
  if (omitted.has_more_frames) count(found.dropped_frames);
  if (omitted.alpha == image::Omitted::Alpha::dropped) count(found.dropped_alpha);
  if (omitted.alpha == image::Omitted::Alpha::flattened) count(found.flattened);
}

double with_six_digits(double value) { return std::stod(fmt::format("{:.6g}", value)); }

// Of those with something in them, and fewer if they are large.
ImageSet sample_for_statistics(const ImageSet& images) {
  constexpr int64_t max_tried = 4096;
  constexpr size_t most = 512;
  constexpr size_t least = 16;
  constexpr int64_t enough_values = int64_t{1} << 28;
  const Permutation order(images.size(), Random(0, Purpose::sampling));
  ImageReader reader(images);
  std::vector<int64_t> chosen;
  int64_t values = 0;
  for (int64_t i = 0; i < std::min(images.size(), max_tried); ++i) {
    if (chosen.size() == most || (chosen.size() >= least && values > enough_values)) break;
    try {
      if (!images.position(order[i]).empty() && reader.is_empty(order[i])) continue;
      values += std::ssize(reader.raster(order[i]).values);
    } catch (const image::BrokenImage&) {  // NOLINT(bugprone-empty-catch): the survey lists it
    }
    chosen.push_back(order[i]);
  }
  return chosen.empty() ? sample(images, least) : images.subset(chosen);
}

}  // namespace

void BandRange::add(const BandRange& other) {
  if (other.count == 0) return;
  const double share = other.count / (count + other.count);
  const double step = other.mean - mean;
  *this = {count + other.count, std::min(least, other.least), std::max(most, other.most),
           mean + share * step, squares + other.squares + step * step * count * share};
}

int Survey::commonest_bands() const {
  const auto images = [](const auto& each) { return each.second; };
  return bands.empty() ? 0 : std::ranges::max_element(bands, {}, images)->first;
}

int Lengths::quantile(double share) const {
  int64_t total = 0;
  for (const auto& [length, count] : counts) total += count;
  int64_t seen = 0;
  for (const auto& [length, count] : counts) {
    seen += count;
    if (seen >= share * total) return length;
  }
  return 0;
}

std::vector<std::string> Survey::notes() const {
  std::vector<std::string> found;
  const auto say = [&](const Finding& finding, std::string_view what, std::string_view remedy) {
    if (finding.images == 0) return;
    found.push_back(fmt::format("{} in {} of {} looked at ({}{}); {}", what,
                                with_commas(finding.images), count_of(readable, "image"),
                                finding.images > 1 ? "such as " : "", finding.first_name, remedy));
  };
  say(dropped_bands, fmt::format("up to {} beyond RGB", count_of(max_bands_dropped, "band")),
      "they are used only with data.channels: all");
  say(dropped_pages, "further pages", "if they are channels, set data.channels: all");
  say(dropped_frames, "further frames dropped",
      "only the first is used, so if the others matter, save each to a file");
  say(dropped_alpha, "alpha channel dropped",
      "transparent pixels show their stored colours, so if that hides anything, flatten them");
  say(flattened, "transparent pixels",
      "they are laid on white, or on black if all that is visible is light");
  say(blank, "only one colour", "a blank picture teaches nothing, so check how it was saved");
  return found;
}

ImageSet sample(const ImageSet& images, int64_t count) {
  std::vector<int64_t> chosen =
      Random(0, Purpose::sampling).distinct(std::min(count, images.size()), images.size());
  std::ranges::sort(chosen);
  return images.subset(chosen);
}

Survey survey(const ImageSet& images, int threads, const Progress& progress) {
  Survey found;
  std::mutex mutex;
  const auto examine = [&](int64_t image, ImageReader& reader) {
    std::string bytes;
    try {
      images.read(image, bytes);
      const image::Format* format = image::format_of_content(bytes);
      const bool is_array = format && format->is_array();
      const image::Decoded* picture = nullptr;
      // The smallest scale still reads all the data.
      if (images.reading().is_rgb() && !is_array) picture = &reader(image, {.short_side = 0});
      // A model of bands may refuse what could be read.
      if (images.reading().has_statistics()) reader(image);
      const image::Raster* raster = nullptr;
      if (!picture || image::may_be_deep(bytes))
        raster = raster_of(images, image, reader, picture != nullptr);
      const std::vector<BandRange> ranges = raster ? ranges_of(*raster) : std::vector<BandRange>();
      const std::scoped_lock lock(mutex);
      ++found.readable;
      ++found.formats[std::string(format->name)];
      found.arrays += is_array;
      if (picture) add_picture(found, images, image, *picture);
      if (!picture) add_size(found, raster->width, raster->height);
      add_bands(found, raster, ranges, picture);
    } catch (const image::BrokenImage& error) {
      const std::scoped_lock lock(mutex);
      found.broken.push_back({image, error.what()});
    }
    const std::scoped_lock lock(mutex);
    if (!images.tile(image)) found.bytes += std::ssize(bytes);
  };
  for_each_image(images, threads, examine, progress);
  std::ranges::sort(found.broken, {}, &Broken::image);
  return found;
}

image::Reading measure_bands(const ImageSet& images, image::Reading reading) {
  const ImageSet tried = sample_for_statistics(images.read_as({.channels = {"all"},
                                                               .bands = reading.bands,
                                                               .no_data = reading.no_data,
                                                               .windows = reading.windows,
                                                               .tile = reading.tile,
                                                               .skips_empty = false,
                                                               .decoding = reading.decoding}));
  const Survey found = survey(tried, 1);  // One thread adds in one order.
  if (found.readable == 0) require_readable(tried);
  reading.bands = found.commonest_bands();
  std::optional<double> marker;
  std::vector<double> means;
  std::vector<double> stddevs;
  for (const int64_t band : reading.chosen()) {
    if (band >= *reading.bands) {
      throw InputError("there is no band {}: the images in {} have {}, counted from 0", band,
                       images.source().string(), *reading.bands);
    }
    const BandRange& range = found.ranges.at(*reading.bands).at(band);
    if (image::is_usual_no_data(range.least)) marker = range.least;
    means.push_back(with_six_digits(range.mean));
    stddevs.push_back(range.stddev() > 0 ? with_six_digits(range.stddev()) : 1);
  }
  if (marker && !reading.no_data) {
    log::warn("taking {} for no data, as it usually is; data.no_data may name another value",
              *marker);
    reading.no_data = marker;
    return measure_bands(images, reading);
  }
  if (reading.has_z_scores) reading.take_z_scores();
  if (reading.mean.empty()) reading.mean = means;
  if (reading.stddev.empty()) reading.stddev = stddevs;
  return reading;
}

image::Reading lenient_reading(int tile) {
  return {.tile = tile, .decoding = {.extra_bands = image::Decoding::ExtraBands::drop}};
}

void require_readable(const ImageSet& images) {
  const Survey first = survey(sample(images, 4), 1);
  if (images.reading().is_rgb() && first.arrays > 0 && first.arrays == first.readable)
    throw InputError("{} holds arrays, which have bands and no colours; set data.channels to all",
                     images.source().string());
  if (first.readable > 0) return;
  const ImageSet tried = sample(images, 1000);
  const Survey found = survey(tried, 4);
  if (found.readable > 0) return;
  const std::string& reason = found.broken.at(0).reason;
  const bool has_remedy = contains(reason, ';');
  throw InputError("none of the {} images tried in {} is readable, such as {} ({}){}", tried.size(),
                   images.source().string(), tried.name(0), reason,
                   has_remedy ? "" : "; check its paths");
}

}  // namespace swav::dataset
