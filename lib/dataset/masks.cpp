#include "dataset/masks.h"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/counter.h"
#include "base/hash.h"
#include "base/text.h"
#include "dataset/listing.h"
#include "dataset/pairing.h"
#include "dataset/reader.h"
#include "image/drawing.h"

namespace swav::dataset {
namespace {

constexpr auto mask_folders = std::to_array<std::string_view>(
    {"masks", "mask", "annot", "labels", "annotations", "SegmentationClass", "gtFine"});
constexpr size_t most_mask_values = 4096;

image::Raster read_mask_file(const fs::path& file, bool by_colour) try {
  image::Raster raster;
  image::decode_raster(read_file(file, image::max_image_bytes), raster,
                       by_colour ? image::Palette::colours : image::Palette::indices);
  if (raster.bands > 4)
    throw image::BrokenImage("it has {} bands, and not one of classes", raster.bands);
  return raster;
} catch (const image::BrokenImage& error) {
  throw image::BrokenImage("its mask {}: {}", file.filename().string(), error.what());
} catch (const InputError& error) {
  throw image::BrokenImage("{}", error.what());
}

// Calls `use` for each stretch of pixels with one value. Any alpha plays no part.
template <typename Use>
void for_each_run(const image::Raster& raster, Use use) {
  const int64_t pixels = int64_t{raster.width} * raster.height;
  const auto whole = [](float sample) {
    return std::abs(sample) < 2e9F ? static_cast<int>(std::lrint(sample)) : -1;
  };
  const auto value_at = [&](int64_t i) -> MaskValue {
    const float* pixel = &raster.values[i * raster.bands];
    return raster.bands < 3
               ? whole(pixel[0])
               : mask_value(whole(pixel[0]) & 255, whole(pixel[1]) & 255, whole(pixel[2]) & 255);
  };
  for (int64_t first = 0, end = 0; first < pixels; first = end) {
    const MaskValue value = value_at(first);
    while (end < pixels && value_at(end) == value) ++end;
    use(value, first, end - first);
  }
}

// What a pass over all masks finds.
struct MaskCensus {
  std::mutex mutex;
  ValueCounts counts;
  std::vector<int64_t> areas;  // 0 for a mask that cannot serve
  std::map<int64_t, std::string> faults;
  uint64_t sum = 0;  // of hashes
  bool by_colour = false;

  void examine(int64_t image, const fs::path& file, ImageReader& reader) try {
    const image::Raster raster = read_mask_file(file, by_colour);
    require_size(raster, image, reader);
    std::map<MaskValue, int64_t> own;
    uint64_t digest = 0;
    for_each_run(raster, [&](MaskValue value, int64_t first, int64_t count) {
      if (own.size() < most_mask_values) own[value] += count;
      digest = (digest + value + first) * 0x9e3779b97f4a7c15;
    });
    const std::scoped_lock lock(mutex);
    areas[image] = int64_t{raster.width} * raster.height;
    sum += digest * (2 * image + 1);
    for (const auto& [value, pixels] : own) {
      ValueCount& count = counts[value];
      count = {count.pixels + pixels, count.masks + 1,
               count.masks > 0 ? std::min(count.first, image) : image};
    }
  } catch (const image::BrokenImage& error) {
    const std::scoped_lock lock(mutex);
    faults[image] = error.what();
  }

  static void require_size(const image::Raster& mask, int64_t image, ImageReader& reader) {
    const image::Decoded& picture = reader(image, {.short_side = 0});
    if (picture.full_width == mask.width && picture.full_height == mask.height) return;
    throw image::BrokenImage("its size is {} x {}, and its mask's {} x {}", picture.full_width,
                             picture.full_height, mask.width, mask.height);
  }
};

MaskCode choose_code(const MaskOptions& options, const std::optional<MaskCode>& given,
                     const fs::path& first_file, const ValueCounts& counts, int64_t masks) {
  if (given) {
    const bool only_names = !options.code && !given->has_colours_alone &&
                            given->classes.size() == 2 && given->numbers.contains(1);
    return only_names && MaskCode::is_black_and_white(counts, options.ignore)
               ? MaskCode::black_and_white(given->classes)
               : *given;
  }
  const bool has_raw_ids = lowercase(first_file.stem().native()).ends_with("_labelids");
  if (options.ids == MaskOptions::Ids::cityscapes ||
      (options.ids == MaskOptions::Ids::automatic && has_raw_ids))
    return MaskCode::cityscapes();
  return MaskCode::infer(counts, masks, options.ignore);
}

fs::path find_masks(const ImageSet& images) {
  const std::vector<fs::path> places = places_beside(images, mask_folders);
  if (places.empty())
    throw InputError(
        "found no masks beside {}; name their folder in data.targets, method.validation_targets or "
        "--targets",
        images.source().string());
  return places.front();
}

}  // namespace

ImageSet Masks::open(const ImageSet& images, std::optional<fs::path> folder,
                     const MaskOptions& options) {
  if (!folder) folder = find_masks(images);
  std::vector<std::string> names = files_below(*folder, " png tif tiff bmp gif npy pgm ppm ");
  if (names.empty()) names = files_below(*folder, " jpg jpeg webp ");
  Pairing pairing = pair_by_stem(images, *folder, names, "mask");
  auto masks = std::make_shared<Masks>();
  for (const int64_t file : pairing.files)
    masks->files_.push_back(file < 0 ? fs::path() : fs::absolute(*folder / names[file]));

  std::optional<MaskCode> given = options.code;
  if (!given && options.table) given = MaskCode::from_table(*options.table, options.ignore);
  MaskCensus census{.areas = std::vector<int64_t>(images.size()),
                    .by_colour = given && given->has_colours_alone};
  for_each_image(
      images, usual_threads(),
      [&](int64_t image, ImageReader& reader) {
        if (pairing.files[image] >= 0) census.examine(image, masks->files_[image], reader);
      },
      Counter("checking the masks of", images.size()).listener());
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (census.areas[image] == 0) continue;
    kept.push_back(image);
    masks->areas.push_back(census.areas[image]);
  }
  std::ranges::sort(masks->areas);
  Examples faults;
  for (const auto& [image, reason] : census.faults)
    faults.add(fmt::format("{} ({})", images.name(image), reason));
  if (kept.empty())
    throw InputError("no image of {} can be used with its mask: {}", images.source().string(),
                     faults.text());
  if (faults.count() > 0)
    pairing.notes.push_back(
        fmt::format("left out {}: {}", count_of(faults.count(), "image"), faults.text()));

  masks->code =
      choose_code(options, given, masks->files_[kept[0]], census.counts, std::ssize(kept));
  masks->class_pixels.resize(masks->code.classes.size());
  Examples unknown;
  for (const auto& [value, count] : census.counts) {
    const auto found = masks->code.numbers.find(value);
    if (found == masks->code.numbers.end()) {
      unknown.add(fmt::format("{} ({}, as in {})", describe(value), count_of(count.pixels, "pixel"),
                              names[pairing.files[count.first]]));
    } else if (found->second != image::no_class) {
      masks->class_pixels[found->second] += count.pixels;
    }
  }
  if (std::ranges::none_of(masks->class_pixels, std::identity()))
    throw InputError(
        "no pixel of the masks in {} has a class{}{}; check method.ignore and method.class_table",
        folder->string(), unknown.count() > 0 ? ", only values such as " : "", unknown.text());
  if (unknown.count() > 0)
    pairing.notes.push_back(
        fmt::format("these values of the masks in {} are unknown, and ignored: {}; "
                    "method.class_table can name them",
                    folder->string(), unknown.text()));
  masks->fingerprint_ = hash(masks->code.text()) + census.sum;
  return images.subset(kept).with_targets(masks, pairing.notes);
}

Mask Masks::read(int64_t entry) const {
  const image::Raster raster = read_mask_file(files_.at(entry), code.has_colours_alone);
  Mask mask{raster.width, raster.height,
            std::vector<uint8_t>(int64_t{raster.width} * raster.height)};
  for_each_run(raster, [&](MaskValue value, int64_t first, int64_t count) {
    const auto found = code.numbers.find(value);
    std::fill_n(&mask.classes[first], count,
                found == code.numbers.end() ? image::no_class : found->second);
  });
  return mask;
}

// Each pixel takes the class under its middle.
void Masks::write(int64_t entry, const image::Decoded& source, const image::Geometry& geometry,
                  uint8_t* out) const {
  const Mask mask = read(entry);
  const auto offset_at = [&](double x, double y) {
    const auto [across, down] = geometry.to_image({x + 0.5, y + 0.5});
    return std::clamp<int64_t>(static_cast<int64_t>(down * source.reduction), 0, mask.height - 1) *
               mask.width +
           std::clamp<int64_t>(static_cast<int64_t>(across * source.reduction), 0, mask.width - 1);
  };
  std::vector<int64_t> along(geometry.x.count);
  for (int x = 0; x < geometry.x.count; ++x) along[x] = offset_at(x, 0) - offset_at(0, 0);
  for (int y = 0; y < geometry.y.count; ++y) {
    const int64_t start = offset_at(0, y);
    for (const int64_t step : along) *out++ = mask.classes[start + step];
  }
}

void Masks::draw(const uint8_t* written, image::Image& crop) const {
  image::tint(crop, {written, crop.pixels.size() / 3});
}

}  // namespace swav::dataset
