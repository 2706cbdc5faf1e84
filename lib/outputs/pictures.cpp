#include "outputs/pictures.h"

#include <algorithm>
#include <cstring>

#include "dataset/reader.h"
#include "image/drawing.h"
#include "loader/loader.h"

namespace swav::commands {
namespace {

using image::Image;

constexpr int min_tile = 128;  // pixels
constexpr int gap = 6;
constexpr int max_crops = 16;
constexpr uint8_t white = 255;

Image load(const dataset::ImageSet& images, int64_t image, int side) {
  return image::false_colour(
      dataset::ImageReader(images)(image, image::detail_for(image::View::whole(side))).image,
      images.reading());
}

Image blank(int width, int height) {
  return {width, height, std::vector<uint8_t>(int64_t{width} * height * 3, white)};
}

// Stretched to `width` x `height` without smoothing.
void paste(Image& sheet, int left, int top, const Image& picture, int width, int height) {
  for (int64_t y = 0; y < height; ++y) {
    uint8_t* out = &sheet.pixels[((top + y) * sheet.width + left) * 3];
    const uint8_t* row = &picture.pixels[y * picture.height / height * picture.width * 3];
    for (int64_t x = 0; x < width; ++x)
      std::copy_n(row + x * picture.width / width * 3, 3, out + x * 3);
  }
}

// The crop at `place` in a run, with any annotations drawn on it.
Image crop_in(const uint8_t* slot, const loader::Run& run, int64_t place,
              const dataset::ImageSet& images) {
  Image crop = blank(run.width, run.size);
  void* values = crop.pixels.data();
  if (!images.reading().is_rgb()) {
    crop.levels.resize(run.crop_bytes() / sizeof(float));
    values = crop.levels.data();
  }
  std::memcpy(values, slot + run.offset + place * run.crop_bytes(), run.crop_bytes());
  crop = image::false_colour(std::move(crop), images.reading());
  if (images.targets())
    images.targets()->draw(slot + run.target_offset + place * run.target_bytes, crop);
  return crop;
}

// Centres the image in a square of `tile`, keeping its aspect ratio.
void paste_whole(Image& sheet, int left, int top, const Image& image, int tile) {
  const int64_t longest = std::max(image.width, image.height);
  const auto fitted = [&](int64_t length) { return std::max<int>(1, length * tile / longest); };
  const int width = fitted(image.width);
  const int height = fitted(image.height);
  paste(sheet, left + (tile - width) / 2, top + (tile - height) / 2, image::shrunk(image, tile),
        width, height);
}

}  // namespace

Image thumbnail(const dataset::ImageSet& images, int64_t image, int side) {
  return image::shrunk(load(images, image, side), side);
}

Image crop_sheet(const dataset::ImageSet& images, const image::AugmentOptions& augment,
                 uint64_t seed, const loader::Rows& rows) {
  const int count = static_cast<int>(rows.images.size());
  const loader::Layout layout(images, augment.crops, count);
  std::vector<uint8_t> slot(layout.bytes);
  const auto once = [&](int64_t batch) { return batch == 0 ? std::optional(rows) : std::nullopt; };
  const loader::Batch batch =
      loader::Loader(images, once,
                     {.views = augment.crops, .batch_size = count, .seed = seed, .workers = 0},
                     {slot.data()})
          .next()
          .value();

  const int zoom = std::max(1, min_tile / augment.largest_size());
  const int tile = zoom * augment.largest_size();
  const auto shown = [](const loader::Run& run) {
    return std::clamp(max_crops - run.first_crop, 0, run.crops);
  };
  int width = tile + 4 * gap;
  for (const loader::Run& run : layout.runs) width += shown(run) * (zoom * run.width + gap);
  Image sheet = blank(width, gap + count * (tile + gap));
  for (int row = 0; row < count; ++row) {
    const int top = gap + row * (tile + gap);
    paste_whole(sheet, gap, top, load(images, batch.used[row], tile), tile);
    int left = tile + 4 * gap;
    for (const loader::Run& run : layout.runs) {
      const int side = zoom * run.size;
      for (int crop = 0; crop < shown(run); ++crop, left += zoom * run.width + gap)
        paste(sheet, left, top + (tile - side) / 2,
              crop_in(slot.data(), run, row * run.crops + crop, images), zoom * run.width, side);
    }
  }
  return sheet;
}

}  // namespace swav::commands
