#include "monitor/pictures.h"

#include <algorithm>

#include "image/renderer.h"
#include "loader/loader.h"

namespace swav::monitor {
namespace {

using image::Image;

constexpr int least_tile = 128;  // pixels
constexpr int gap = 6;
constexpr int most_crops = 16;
constexpr uint8_t paper = 255;

Image load(const dataset::ImageSet& images, int64_t image, int side) {
  std::string bytes;
  images.read(image, bytes);
  return image::decode(bytes, image::detail_for(image::CenterCrop{side, side}));
}

Image blank(int width, int height) {
  return {width, height, std::vector<uint8_t>(int64_t{width} * height * 3, paper)};
}

Image render(const Image& image, const image::Crop& crop, int side) {
  Image square = blank(side, side);
  image::Renderer().render(image, crop, square.pixels.data());
  return square;
}

// Draws the square `pixels` of `side`, stretched to `width` x `height` without smoothing.
void paste(Image& sheet, int left, int top, const uint8_t* pixels, int64_t side, int width,
           int height) {
  for (int64_t y = 0; y < height; ++y) {
    uint8_t* out = &sheet.pixels[((top + y) * sheet.width + left) * 3];
    const uint8_t* row = pixels + y * side / height * side * 3;
    for (int64_t x = 0; x < width; ++x) std::copy_n(row + x * side / width * 3, 3, out + x * 3);
  }
}

// The whole image in its own proportions, in the middle of a square of `tile`.
void paste_whole(Image& sheet, int left, int top, const Image& image, int tile) {
  const int64_t longest = std::max(image.width, image.height);
  const auto fitted = [&](int64_t length) { return std::max<int>(1, length * tile / longest); };
  const int width = fitted(image.width);
  const int height = fitted(image.height);
  const int side = std::min<int>(tile, longest);
  const Image square =
      render(image, {.geometry = {.x = {image.width, side}, .y = {image.height, side}}}, side);
  paste(sheet, left + (tile - width) / 2, top + (tile - height) / 2, square.pixels.data(), side,
        width, height);
}

}  // namespace

Image thumbnail(const dataset::ImageSet& images, int64_t image, int side) {
  const Image whole = load(images, image, side);
  side = std::min({side, whole.width, whole.height});
  return render(whole, image::center_crop({side, side}, whole.width, whole.height), side);
}

Image crop_sheet(const dataset::ImageSet& images, const image::AugmentOptions& augment,
                 uint64_t seed, const loader::Rows& rows) {
  const int count = static_cast<int>(rows.images.size());
  const loader::Layout layout(augment.crops, count);
  std::vector<uint8_t> slot(layout.bytes);
  const auto once = [&](int64_t batch) { return batch == 0 ? std::optional(rows) : std::nullopt; };
  const loader::Batch batch =
      loader::Loader(images, once,
                     {.views = augment.crops, .batch_size = count, .seed = seed, .workers = 0},
                     {slot.data()})
          .next()
          .value();

  const int zoom = std::max(1, least_tile / augment.largest_size());
  const int tile = zoom * augment.largest_size();
  const auto shown = [](const loader::Run& run) {
    return std::clamp(most_crops - run.first_crop, 0, run.crops);
  };
  int width = tile + 4 * gap;
  for (const loader::Run& run : layout.runs) width += shown(run) * (zoom * run.size + gap);
  Image sheet = blank(width, gap + count * (tile + gap));
  for (int row = 0; row < count; ++row) {
    const int top = gap + row * (tile + gap);
    paste_whole(sheet, gap, top, load(images, batch.used[row], tile), tile);
    int left = tile + 4 * gap;
    for (const loader::Run& run : layout.runs) {
      const int side = zoom * run.size;
      for (int crop = 0; crop < shown(run); ++crop, left += side + gap) {
        const uint8_t* pixels = &slot[run.offset + (row * run.crops + crop) * run.crop_bytes()];
        paste(sheet, left, top + (tile - side) / 2, pixels, run.size, side, side);
      }
    }
  }
  return sheet;
}

}  // namespace swav::monitor
