#include "dataset/annotations/masks.h"

#include <algorithm>
#include <mutex>

#include "base/hash.h"
#include "dataset/annotations/mask_stats.h"
#include "dataset/listing.h"
#include "image/drawing.h"

namespace swav::dataset {

// A mask's classes as runs, which are small enough to keep and quick to look up in.
struct Masks::Runs {
  int width;
  int height;
  std::vector<uint32_t> ends;  // the pixel after each
  std::vector<uint8_t> classes;
  std::vector<uint32_t> firsts;  // the run that each row starts in, and then the last

  uint8_t at(int64_t x, int64_t y) const {
    const auto run =
        std::upper_bound(ends.begin() + firsts[y], ends.begin() + firsts[y + 1], y * width + x);
    return classes[run - ends.begin()];
  }
};

struct Masks::Store {
  static constexpr int64_t budget = 512 << 20;  // bytes
  MaskFiles files;
  std::mutex mutex;
  std::unordered_map<int64_t, std::shared_ptr<const Runs>> cached;
  int64_t cached_bytes = 0;
};

ImageSet Masks::open(const ImageSet& images, const std::optional<fs::path>& folder,
                     const MaskOptions& options) {
  auto masks = std::make_shared<Masks>();
  masks->store_ = std::make_shared<Store>(MaskFiles::find(images, folder));
  const MaskFiles& files = masks->store_->files;
  const MaskStats stats(images, files);
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (stats.areas[image] == 0) continue;
    kept.push_back(image);
    masks->areas.push_back(stats.areas[image]);
  }
  std::ranges::sort(masks->areas);
  NameSample faults;
  for (const auto& [image, reason] : stats.faults)
    faults.add(fmt::format("{} ({})", images.name(image), reason));
  if (kept.empty())
    throw InputError("no image of {} can be used with its mask: {}", images.source().string(),
                     faults.text());
  std::vector<std::string> notes = files.notes;
  faults.note(notes, "left out {}: {}", faults.counted("image"));

  masks->code = choose_code(options, stats, notes);
  masks->class_pixels = count_classes(masks->code, stats, notes);
  masks->fingerprint_ = hash(masks->code.text()) +
                        (masks->code.by_colour ? stats.hash_of_colours : stats.hash_of_values);
  return images.subset(kept).with_targets(masks, notes);
}

std::shared_ptr<const Masks::Runs> Masks::runs_of(int64_t entry) const {
  Store& store = *store_;
  if (const std::scoped_lock lock(store.mutex); store.cached.contains(entry))
    return store.cached.at(entry);
  const StoredMask mask(store.files.files, store.files.of_image.at(entry));
  auto runs = std::make_shared<Runs>(mask.raster.width, mask.raster.height);
  mask.for_each_run([&](MaskValue value, int64_t first, int64_t count) {
    const auto found = code.numbers.find(code.by_colour ? mask.colour_of(value) : value);
    while (std::ssize(runs->firsts) * runs->width < first + count)
      runs->firsts.push_back(runs->ends.size());
    runs->ends.push_back(first + count);
    runs->classes.push_back(found == code.numbers.end() ? image::no_class : found->second);
  });
  runs->firsts.push_back(runs->ends.size() - 1);
  const int64_t bytes = 5 * static_cast<int64_t>(runs->ends.capacity() + runs->firsts.capacity());
  const std::scoped_lock lock(store.mutex);
  if (store.cached_bytes + bytes <= Store::budget && store.cached.emplace(entry, runs).second)
    store.cached_bytes += bytes;
  return runs;
}

Mask Masks::read(int64_t entry) const {
  const std::shared_ptr<const Runs> runs = runs_of(entry);
  Mask mask{runs->width, runs->height};
  mask.classes.reserve(runs->ends.back());
  for (size_t run = 0; run < runs->ends.size(); ++run)
    mask.classes.resize(runs->ends[run], runs->classes[run]);
  return mask;
}

// Each pixel takes the class under its middle.
void Masks::write(int64_t entry, const image::Decoded& source, const image::Geometry& geometry,
                  uint8_t* out) const {
  const std::shared_ptr<const Runs> mask = runs_of(entry);
  const auto place_of = [&](double x, double y) {
    const auto [across, down] = geometry.to_image({x + 0.5, y + 0.5});
    return std::array{
        std::clamp<int64_t>(static_cast<int64_t>(across * source.reduction), 0, mask->width - 1),
        std::clamp<int64_t>(static_cast<int64_t>(down * source.reduction), 0, mask->height - 1)};
  };
  const auto [left, top] = place_of(0, 0);
  std::vector<std::array<int64_t, 2>> along(geometry.x.count);
  for (int x = 0; x < geometry.x.count; ++x) along[x] = place_of(x, 0);
  for (int y = 0; y < geometry.y.count; ++y) {
    const auto [start_x, start_y] = place_of(0, y);
    for (const auto& [own_x, own_y] : along)
      *out++ = mask->at(start_x + own_x - left, start_y + own_y - top);
  }
}

void Masks::draw(const uint8_t* written, image::Image& crop) const {
  image::tint(crop, {written, crop.pixels.size() / 3});
}

}  // namespace swav::dataset
