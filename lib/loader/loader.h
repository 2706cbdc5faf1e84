#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "config/section.h"
#include "dataset/image_set.h"
#include "image/augment.h"
#include "loader/cache.h"
#include "loader/sampler.h"

namespace swav::loader {

// The `data` section.
struct DataOptions {
  std::optional<std::filesystem::path> path;  // required: read() rejects a config without it
  std::optional<std::filesystem::path> targets;
  image::Reading reading;
  image::View::Kind view = image::View::Kind::whole;
  std::optional<int64_t> sample;
  config::Auto<int> workers;  // the trainer resolves `auto`
  double cache_gb = 1;
  double max_broken = 0.05;  // a fraction of the images

  int64_t cache_bytes() const { return static_cast<int64_t>(cache_gb * 1e9); }
};

void read(config::Section section, DataOptions& options);

// Consecutive crops of one size. They fill one block [images, crops, size, width, channels], of
// uint8 for RGB and float32 for bands. Any targets fill another, [images, crops, target_bytes].
struct Run {
  int size = 0;
  int width = 0;
  int first_crop = 0;
  int crops = 0;
  int64_t offset = 0;  // bytes from the start of the slot, a multiple of 64
  int64_t pixel_bytes = 3;
  int64_t target_offset = 0;
  int64_t target_bytes = 0;

  int64_t crop_bytes() const { return int64_t{size} * width * pixel_bytes; }
};

// Where a batch lies in a slot. A short batch has the same offsets, and fills the first rows.
struct Layout {
  Layout(const dataset::ImageSet& set, const image::Views& views, int64_t max_images);

  std::vector<Run> runs;
  int64_t images;     // at most, in a batch
  int64_t bytes = 0;  // of a slot, a multiple of 64
};

struct Batch {
  static constexpr int64_t no_image = -1;

  int slot = 0;  // holds the pixels, as Layout describes, until Loader::release()
  Rows rows;     // what the plan asked for
  // The image that each row shows. A broken one is replaced by another, chosen from (seed, epoch,
  // position); without `replace_broken` its row is black and has `no_image`.
  std::vector<int64_t> used;
  std::vector<int64_t> labels;  // the class of each of those, if the set has labels
  // Every broken image met, failed replacements too, once each and in order of index.
  std::vector<dataset::Broken> broken;
};

struct LoaderSettings {
  image::Views views;
  int64_t batch_size = 0;  // the most rows that the plan asks for
  uint64_t seed = 0;
  int workers = 1;  // threads; with 0, next() does the work itself
  bool replace_broken = true;
  std::shared_ptr<ImageCache> cache;  // optional; loaders of one set may share it
};

// Fills batches ahead of their use, as far as free slots allow. The pixels depend on the set, the
// views, the seed and the rows alone. It prints nothing, and its threads take no signals.
class Loader {
 public:
  // Each slot has the Layout's bytes and outlives the loader. `plan`
  // is called only from the constructor, next() and release().
  Loader(dataset::ImageSet images, Plan plan, LoaderSettings settings, std::vector<uint8_t*> slots);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  const Layout& layout() const;

  // Waits for the plan's next batch; nothing after the last. Rethrows what a worker threw for it.
  std::optional<Batch> next();

  // Hands a batch's slot back to be filled again. Slots may come back in any order.
  void release(int slot);

  // The time spent inside next() so far.
  double seconds_waited() const;

 private:
  class Pool;
  std::unique_ptr<Pool> pool_;
};

}  // namespace swav::loader
