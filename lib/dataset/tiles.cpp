#include "dataset/tiles.h"

#include <algorithm>

#include "base/counter.h"
#include "base/text.h"
#include "dataset/reader.h"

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

void add_tiles(int64_t entry, const image::Window& whole, int side, std::vector<Tile>& tiles) {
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

// What is broken stays in, to be named by whoever reads it.
template <typename Work>
void unless_broken(Work work) try {
  work();
} catch (const image::BrokenImage&) {  // NOLINT(bugprone-empty-catch)
}

}  // namespace

void ImageSet::cut_into_tiles() {
  std::vector<image::Window> extents(size());
  for_each_image(
      *this, usual_threads(),
      [&](int64_t image, ImageReader& reader) {
        unless_broken([&] { extents[image] = reader.extent(image); });
      },
      Counter("measuring", size()).listener());
  auto tiles = std::make_shared<Tiles>();
  for (int64_t image = 0; image < size(); ++image)
    add_tiles(entry(image), extents[image], reading_->tile, tiles->all);
  tiles_ = tiles;
  selection_.reset();
  if (!reading_->skips_empty) return;

  const int64_t total = size();
  for_each_image(
      *this, usual_threads(),
      [&](int64_t tile, ImageReader& reader) {
        unless_broken([&] {
          if (window(tile) && reader.is_empty(tile)) tiles->all[tile].entry = -1;
        });
      },
      Counter("looking for empty tiles in", total).listener());
  const auto empty = static_cast<int64_t>(
      std::erase_if(tiles->all, [](const Tile& tile) { return tile.entry < 0; }));
  if (empty == total)
    throw InputError("all {} of {} are empty; if that is wrong, set data.skip_empty to false",
                     count_of(total, "tile"), source_.string());
  if (empty > 0)
    notes_.push_back(fmt::format("left out {} of {} as empty (data.skip_empty)", with_commas(empty),
                                 count_of(total, "tile")));
}

}  // namespace swav::dataset
