// The passes that prepare a set for a reading: one scale for its deep images, and its tiles.

#include <algorithm>

#include "base/counter.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/listing.h"
#include "dataset/reader.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int64_t max_tiles = 100'000'000;

// The last tile of a row or column moves back, so that it is whole.
std::vector<int> tile_starts(int length, int side) {
  std::vector<int> starts;
  for (int start = 0; start < length; start += side)
    starts.push_back(std::max(std::min(start, length - side), 0));
  return starts;
}

void add_tiles(int64_t entry, const image::Window& whole, int side, std::vector<Item>& tiles) {
  if (std::max(whole.width, whole.height) <= side) {
    tiles.push_back({entry, {}});
    return;
  }
  const std::vector<int> lefts = tile_starts(whole.width, side);
  const std::vector<int> tops = tile_starts(whole.height, side);
  if (std::ssize(tiles) + std::ssize(lefts) * std::ssize(tops) > max_tiles)
    throw InputError("that makes over the limit of {} tiles; raise data.tile",
                     with_commas(max_tiles));
  for (const int top : tops) {
    for (const int left : lefts)
      tiles.push_back(
          {entry, {left, top, std::min(side, whole.width), std::min(side, whole.height)}});
  }
}

constexpr int64_t max_sniffed = 1024;
constexpr int64_t max_measured = 256;
constexpr int64_t min_measured = 16;
constexpr int64_t enough_pixels = int64_t{1} << 26;

// A scene may be too large to decode, so a grid of windows stands for it.
std::vector<image::Window> windows_to_measure(const image::Window& whole) {
  constexpr int side = 512;
  constexpr int across = 4;
  if (int64_t{whole.width} * whole.height <= int64_t{across} * across * side * side) return {whole};
  const int width = std::min(side, whole.width);
  const int height = std::min(side, whole.height);
  std::vector<image::Window> windows;
  windows.reserve(size_t{across} * across);
  for (int i = 0; i < across * across; ++i) {
    windows.push_back({(whole.width - width) * (i % across) / (across - 1),
                       (whole.height - height) * (i / across) / (across - 1), width, height});
  }
  return windows;
}

struct Measurement {
  image::ValueSpread spread;
  int64_t images = 0;
  int64_t pixels = 0;

  bool is_enough() const {
    return images == max_measured || (images >= min_measured && pixels > enough_pixels);
  }

  void take(const image::Decoded& decoded) {
    if (decoded.spread) spread.add(*decoded.spread);
    pixels += int64_t{decoded.image.width} * decoded.image.height;
  }

  void add_decoded(std::string_view bytes, const image::Decoding& decoding) {
    ++images;
    image::Decoded decoded;
    image::decode(bytes, {}, decoded, decoding);
    take(decoded);
  }

  void add(const image::FilePart& file, const image::Decoding& decoding) {
    if (!image::has_deep_samples(file)) return;
    if (const std::optional<image::Window> whole = image::tiff_extent(file)) {
      ++images;
      image::Decoded decoded;
      for (const image::Window& window : windows_to_measure(*whole)) {
        image::decode_tiff_window(file, window, decoding, decoded);
        take(decoded);
      }
    } else if (std::cmp_less_equal(file.size, image::max_image_bytes)) {
      add_decoded(file.read(0, file.size), decoding);
    }
  }
};

}  // namespace

void ImageSet::cut_into_tiles() {
  std::vector<image::Window> extents(size());
  for_each_readable(
      *this, [&](int64_t image, ImageReader& reader) { extents[image] = reader.extent(image); },
      Counter("measuring", size()).listener());
  auto tiles = std::make_shared<Tiles>();
  tiles->scenes.resize(listing_->names.size());
  for (int64_t image = 0; image < size(); ++image) {
    add_tiles(entry(image), extents[image], reading_->tile, tiles->all);
    tiles->scenes[entry(image)] = extents[image];
  }
  tiles_ = tiles;
  selection_.reset();
  if (!reading_->skips_empty) return;

  const int64_t total = size();
  for_each_readable(
      *this,
      [&](int64_t tile, ImageReader& reader) {
        if (item(tile).is_tile() && reader.is_empty(tile)) tiles->all[tile].entry = -1;
      },
      Counter("looking for empty tiles in", total).listener());
  const auto empty = static_cast<int64_t>(
      std::erase_if(tiles->all, [](const Item& tile) { return tile.entry < 0; }));
  if (empty == total)
    throw InputError("all {} of {} are empty; if that is wrong, set data.skip_empty to false",
                     count_of(total, "tile"), source_.string());
  if (empty > 0)
    notes_.push_back(fmt::format("left out {} of {} as empty (data.skip_empty)", with_commas(empty),
                                 count_of(total, "tile")));
}

void ImageSet::measure_value_range() {
  const Permutation order(size(), Random(0, Purpose::sampling));
  Measurement found;
  for (int64_t i = 0; i < std::min(size(), max_sniffed) && !found.is_enough(); ++i) {
    if (image::has_extension(name(order[i]), " jpg jpeg ")) continue;
    if (const int64_t later = i + std::min<int64_t>(prefetch_distance_, 32); later < size())
      prefetch(order[later]);
    try {
      if (slice(order[i]) >= 0) {
        std::string bytes;
        read_whole(order[i], bytes);
        found.add_decoded(bytes, reading_->decoding);
        continue;
      }
      open_file(order[i],
                [&](const image::FilePart& file) { found.add(file, reading_->decoding); });
    } catch (const image::BrokenImage&) {
      continue;  // It is reported when it is read.
    }
  }
  if (found.spread.least > found.spread.most) return;
  const auto [black, white] = found.spread.range();
  image::Reading measured = *reading_;
  measured.decoding.value_range = {black, white};
  reading_ = std::make_shared<image::Reading>(std::move(measured));
  notes_.push_back(fmt::format(
      "the 16-bit or float images are scaled from black at {0} to white at {1}; --value-range or "
      "data.value_range sets that scale for other images, as '[{0}, {1}]'",
      black, white));
}

ImageSet ImageSet::read_as(const image::Reading& how) const {
  ImageSet same = *this;
  same.reading_ = std::make_shared<image::Reading>(how);
  if (how.is_rgb() && how.decoding.value_range.empty() && !how.decoding.scales_each_image)
    same.measure_value_range();
  if (how.tile > 0 && !tiles_) same.cut_into_tiles();
  return same;
}

}  // namespace swav::dataset
