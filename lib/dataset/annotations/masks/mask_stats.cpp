#include "dataset/annotations/masks/mask_stats.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <ranges>

#include "base/counter.h"
#include "dataset/reader.h"

namespace swav::dataset {
namespace {

constexpr size_t max_mask_values = 4096;

// Of every fourth pixel.
void count_inner_pixels(const StoredMask& mask, ValueCounts& counts) {
  constexpr MaskValue jpeg_noise = 8;
  const int64_t width = mask.raster.width;
  for (int64_t y = 2; y + 2 < mask.raster.height; y += 2) {
    for (int64_t x = 2; x + 2 < width; x += 2) {
      const int64_t pixel = y * width + x;
      const MaskValue value = mask.at(pixel);
      MaskValue change = 0;
      for (const int64_t step : std::array<int64_t, 4>{-2, 2, -2 * width, 2 * width})
        change = std::max(change, std::abs(mask.at(pixel + step) - value));
      const auto found = counts.find(value);
      if (found == counts.end()) continue;
      found->second.inner += change == 0 ? 4 : 0;
      found->second.nearly_inner += change <= jpeg_noise ? 4 : 0;
    }
  }
}

void add_count(ValueCount& all, const ValueCount& own, int64_t image) {
  all = {all.pixels + own.pixels, all.masks + 1, all.masks > 0 ? std::min(all.first, image) : image,
         all.inner + own.inner, all.nearly_inner + own.nearly_inner};
}

void require_size(const image::Raster& mask, int64_t image, ImageReader& reader) {
  const image::Decoded& picture = reader(image, {.short_side = 0});
  if (picture.full_width == mask.width && picture.full_height == mask.height) return;
  throw image::BrokenImage("its size is {} x {}, and its mask's {} x {}; give them one size",
                           picture.full_width, picture.full_height, mask.width, mask.height);
}

// 255 may be void.
void add_numbering(MaskStats& stats, const ValueCounts& counts) {
  int64_t values = 0;
  MaskValue highest = 0;
  for (const MaskValue value : std::views::keys(counts)) {
    if (value <= 0 || (value == 255 && highest != 254)) continue;
    ++values;
    highest = value;
  }
  if (values == highest && values > 0) stats.counts_from_one.insert(values);
  stats.masks_with_gaps += values != highest;
}

// Holds `mutex` only once the pixels are counted.
void add_mask(MaskStats& stats, int64_t image, const StoredMask& mask, std::mutex& mutex) {
  ValueCounts counts;
  uint64_t of_values = 0;
  uint64_t of_colours = 0;
  mask.for_each_run([&](MaskValue value, int64_t first, int64_t count) {
    if (counts.size() < max_mask_values) counts[value].pixels += count;
    of_values = (of_values + value + first) * 0x9e3779b97f4a7c15;
    of_colours = (of_colours + mask.colour_of(value) + first) * 0x9e3779b97f4a7c15;
  });
  count_inner_pixels(mask, counts);

  const std::scoped_lock lock(mutex);
  stats.areas[image] = int64_t{mask.raster.width} * mask.raster.height;
  stats.hash_of_values += of_values * (2 * image + 1);
  stats.hash_of_colours += of_colours * (2 * image + 1);
  stats.masks_of_one_and_white += counts.contains(1) && counts.contains(255);
  add_numbering(stats, counts);
  if (const std::optional<float> value = mask.raster.no_data; value && std::abs(*value) < 2e9F)
    stats.no_data.insert(std::llrint(*value));
  for (const auto& [value, count] : counts) {
    add_count(stats.values[value], count, image);
    add_count(stats.colours[mask.colour_of(value)], count, image);
    if (!mask.raster.palette.empty()) stats.palette.emplace(value, mask.colour_of(value));
    stats.has_true_colours |= value >= colour_bit;
  }
}

}  // namespace

StoredMask::StoredMask(const ImageSet& files, int64_t file) try {
  std::string bytes;
  files.read(file, bytes);
  image::decode_raster(bytes, raster, image::Palette::indices);
  // nibabel stores labels that are floats with a slope.
  if (files.slice(file) >= 0) raster.interpret({});
  if (raster.bands > 4)
    throw image::BrokenImage("it has {} bands, and not one of classes", raster.bands);
} catch (const image::BrokenImage& error) {
  throw image::BrokenImage("its mask {}: {}", fs::path(files.name(file)).filename().string(),
                           error.what());
}

MaskValue StoredMask::at(int64_t pixel) const {
  const auto integer = [](float sample) {
    return std::abs(sample) < 2e9F ? static_cast<int>(std::lrint(sample)) : -1;
  };
  if (!raster.mask.empty() && raster.mask[pixel] == 0) return -1;
  const float* samples = &raster.values[pixel * raster.bands];
  return raster.bands < 3 ? integer(samples[0])
                          : mask_value(integer(samples[0]) & 255, integer(samples[1]) & 255,
                                       integer(samples[2]) & 255);
}

MaskValue StoredMask::colour_of(MaskValue value) const {
  if (value < 0 || value >= std::ssize(raster.palette)) return value;
  const auto [red, green, blue] = raster.palette[value];
  return mask_value(red, green, blue);
}

void StoredMask::for_each_run(const std::function<void(MaskValue, int64_t, int64_t)>& use) const {
  const int64_t pixels = int64_t{raster.width} * raster.height;
  for (int64_t first = 0, end = 0; first < pixels; first = end) {
    const MaskValue value = at(first);
    while (end < pixels && at(end) == value) ++end;
    use(value, first, end - first);
  }
}

MaskStats::MaskStats(const ImageSet& images, const MaskFiles& files)
    : masks(files), areas(images.size()) {
  std::mutex mutex;
  const auto examine = [&](int64_t image, ImageReader& reader) {
    if (masks.of_image[image] < 0) return;
    try {
      const StoredMask mask(masks.files, masks.of_image[image]);
      require_size(mask.raster, image, reader);
      add_mask(*this, image, mask, mutex);
    } catch (const image::BrokenImage& error) {
      const std::scoped_lock lock(mutex);
      faults[image] = error.what();
    }
  };
  for_each_image(images, usual_threads(), examine,
                 Counter("checking the masks of", images.size()).listener());
}

bool MaskStats::needs_colours() const {
  const auto same_index = [](const auto& a, const auto& b) { return a.first == b.first; };
  return !palette.empty() &&
         (has_true_colours || std::ranges::adjacent_find(palette, same_index) != palette.end());
}

}  // namespace swav::dataset
