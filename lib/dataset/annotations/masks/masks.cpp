#include "dataset/annotations/masks/masks.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <variant>

#include "base/hash.h"
#include "dataset/annotations/masks/drawn_masks.h"
#include "dataset/annotations/masks/mask_stats.h"
#include "dataset/annotations/pairing.h"
#include "dataset/listing.h"
#include "image/drawing.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// Mask files come first, since annotation tools export their outlines beside them.
std::variant<MaskFiles, DrawnMasks> find_masks(const ImageSet& images,
                                               const std::optional<fs::path>& source,
                                               const MaskOptions& options) {
  if (source && image::has_extension(source->native(), " json xml "))
    return DrawnMasks(images, source, options);
  try {
    return MaskFiles::find(images, source);
  } catch (const NothingPairs& no_masks) {
    if (!source && MaskFiles::are_beside(images)) throw;
    try {
      return DrawnMasks(images, source, options);
    } catch (const NothingPairs&) {
      throw no_masks;
    }
  }
}

}  // namespace

// A mask's classes as runs, which are small enough to keep and quick to look up in.
struct Masks::Runs {
  int width;
  int height;
  std::vector<uint32_t> ends;  // the pixel after each
  std::vector<uint8_t> classes;
  std::vector<uint32_t> firsts;  // the run that each row starts in, and then the last

  static Runs of(const MaskFiles& masks, int64_t entry, const MaskCode& code) {
    const StoredMask mask(masks.files, masks.of_image.at(entry));
    Runs runs{mask.raster.width, mask.raster.height};
    mask.for_each_run([&](MaskValue value, int64_t first, int64_t count) {
      const auto number = code.number_of(code.by_colour ? mask.colour_of(value) : value);
      runs.add(number.value_or(image::no_class), first + count);
    });
    return runs;
  }

  static Runs of(const DrawnMasks& masks, int64_t entry, const MaskCode& /*code*/) {
    const auto [width, height, pixels] = masks.draw(entry);
    Runs runs{width, height};
    for (int64_t end = 1; end <= std::ssize(pixels); ++end) {
      if (end == std::ssize(pixels) || pixels[end] != pixels[end - 1])
        runs.add(pixels[end - 1], end);
    }
    return runs;
  }

  void add(uint8_t label, int64_t end) {
    while (std::ssize(firsts) * width < end) firsts.push_back(ends.size());
    ends.push_back(end);
    classes.push_back(label);
  }

  uint8_t at(int64_t x, int64_t y) const {
    const auto run =
        std::upper_bound(ends.begin() + firsts[y], ends.begin() + firsts[y + 1], y * width + x);
    return classes[run - ends.begin()];
  }

  image::Window window_of(const std::optional<image::Tile>& tile) const {
    if (!tile) return {0, 0, width, height};
    if (tile->scene_width != width || tile->scene_height != height)
      throw image::BrokenImage("it no longer has its mask's size");
    return tile->window;
  }

  // Calls `use` with the class, the place in the window and the length of each run in its rows.
  void for_each_in(const image::Window& window, const auto& use) const {
    for (int y = 0; y < window.height; ++y) {
      const int64_t start = int64_t{window.top + y} * width + window.left;
      auto run = std::upper_bound(ends.begin() + firsts[window.top + y],
                                  ends.begin() + firsts[window.top + y + 1], start);
      for (int64_t x = 0; x < window.width; ++run) {
        const int64_t end = std::min<int64_t>(*run - start, window.width);
        use(classes[run - ends.begin()], x, y, end - x);
        x = end;
      }
    }
  }
};

struct Masks::Store {
  static constexpr int64_t budget = 512 << 20;  // bytes
  std::variant<MaskFiles, DrawnMasks> source;
  std::mutex mutex;
  std::unordered_map<int64_t, std::shared_ptr<const Runs>> cached;
  int64_t cached_bytes = 0;
};

ImageSet keep_masked(const ImageSet& images, const std::vector<int64_t>& kept,
                     const std::map<int64_t, std::string>& faults,
                     std::vector<std::string>& notes) {
  NameSample left_out;
  for (const auto& [image, reason] : faults)
    left_out.add(fmt::format("{} ({})", images.name(image), reason));
  if (kept.empty())
    throw InputError("no image of {} can be used with its mask: {}", images.source().string(),
                     left_out.text());
  left_out.note(notes, "left out {}: {}", left_out.counted("image"));
  return images.subset(kept);
}

ImageSet Masks::open(const ImageSet& images, const std::optional<fs::path>& source,
                     const MaskOptions& options) {
  auto masks = std::make_shared<Masks>();
  masks->object_crops = options.object_crops;
  auto found = find_masks(images, source, options);
  std::vector<std::string> notes;
  const ImageSet masked =
      std::holds_alternative<MaskFiles>(found)
          ? masks->read_files(images, std::get<MaskFiles>(std::move(found)), options, notes)
          : masks->take_drawn(std::get<DrawnMasks>(std::move(found)), notes);
  return masked.with_targets(masks, notes);
}

bool Masks::may_be_beside(const ImageSet& images) {
  return MaskFiles::are_beside(images) || has_boxes_beside(images);
}

ImageSet Masks::read_files(const ImageSet& images, MaskFiles found, const MaskOptions& options,
                           std::vector<std::string>& notes) {
  const MaskStats stats(images, found);
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (stats.areas[image] == 0) continue;
    kept.push_back(image);
    areas.push_back(stats.areas[image]);
  }
  std::ranges::sort(areas);
  notes = found.notes;
  ImageSet masked = keep_masked(images, kept, stats.faults, notes);
  source = found.files.source();
  code = choose_code(options, stats, notes);
  class_pixels = count_classes(code, stats, notes);
  digest_ = code.by_colour ? stats.hash_of_colours : stats.hash_of_values;
  store_ = std::make_shared<Store>(std::move(found));
  return masked;
}

ImageSet Masks::take_drawn(DrawnMasks drawn, std::vector<std::string>& notes) {
  ImageSet masked = drawn.images();
  source = masked.targets()->source;
  const DrawnMasks::Summary& summary = drawn.summary();
  code = summary.code;
  class_pixels = summary.class_pixels;
  areas = summary.areas;
  digest_ = summary.digest;
  notes = summary.notes;
  store_ = std::make_shared<Store>(std::move(drawn));
  return masked;
}

uint64_t Masks::fingerprint() const { return hash(code.text()) + digest_; }

std::shared_ptr<const Masks::Runs> Masks::runs_of(int64_t entry) const {
  Store& store = *store_;
  if (const std::scoped_lock lock(store.mutex); store.cached.contains(entry))
    return store.cached.at(entry);
  auto runs = std::make_shared<Runs>(
      std::visit([&](const auto& masks) { return Runs::of(masks, entry, code); }, store.source));
  runs->firsts.push_back(runs->ends.size() - 1);
  const int64_t bytes = 5 * static_cast<int64_t>(runs->ends.capacity() + runs->firsts.capacity());
  const std::scoped_lock lock(store.mutex);
  if (store.cached_bytes + bytes <= Store::budget && store.cached.emplace(entry, runs).second)
    store.cached_bytes += bytes;
  return runs;
}

int Masks::commonest() const {
  return static_cast<int>(std::ranges::max_element(class_pixels) - class_pixels.begin());
}

Mask Masks::read(int64_t entry, const std::optional<image::Tile>& tile) const {
  const std::shared_ptr<const Runs> runs = runs_of(entry);
  const image::Window window = runs->window_of(tile);
  Mask mask{window.width, window.height};
  mask.classes.reserve(int64_t{window.width} * window.height);
  runs->for_each_in(window, [&](uint8_t label, int64_t, int64_t, int64_t length) {
    mask.classes.insert(mask.classes.end(), length, label);
  });
  return mask;
}

// Each pixel takes the class under its middle.
void Masks::write(int64_t entry, const image::Decoded& decoded, const image::Geometry& geometry,
                  uint8_t* out) const {
  const std::shared_ptr<const Runs> mask = runs_of(entry);
  const image::Window window = mask->window_of(decoded.tile);
  const auto place_of = [&](double x, double y) {
    const auto [across, down] = geometry.to_image({x + 0.5, y + 0.5});
    const auto within = [&](double place, int length) {
      return std::clamp<int64_t>(static_cast<int64_t>(place * decoded.reduction), 0, length - 1);
    };
    return std::array{window.left + within(across, window.width),
                      window.top + within(down, window.height)};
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

std::vector<int> Masks::classes_in(int64_t entry, const std::optional<image::Tile>& tile) const {
  const std::shared_ptr<const Runs> mask = runs_of(entry);
  std::set<int> found;
  mask->for_each_in(mask->window_of(tile),
                    [&](int label, int64_t, int64_t, int64_t) { found.insert(label); });
  found.erase(commonest());
  found.erase(image::no_class);
  return {found.begin(), found.end()};
}

std::optional<std::array<double, 2>> Masks::point_on(int label, int64_t entry,
                                                     const image::Decoded& decoded,
                                                     Random& random) const {
  const std::shared_ptr<const Runs> mask = runs_of(entry);
  std::optional<std::array<double, 2>> point;
  int64_t pixels = 0;
  // Reservoir sampling, in which each pixel is equally likely.
  mask->for_each_in(mask->window_of(decoded.tile), [&](int own, int64_t x, int64_t y, int64_t run) {
    if (own != label) return;
    pixels += run;
    if (const int64_t step = random.below(pixels); step < run)
      point = {(x + step + 0.5) / decoded.reduction, (y + 0.5) / decoded.reduction};
  });
  return point;
}

void Masks::draw(const uint8_t* written, image::Image& crop) const {
  image::tint(crop, {written, crop.pixels.size() / 3}, code.classes);
}

}  // namespace swav::dataset
