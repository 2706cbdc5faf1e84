#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "config/section.h"
#include "dataset/image_set.h"
#include "image/crops/augment.h"
#include "loader/cache.h"
#include "loader/object_sampler.h"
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
  // The image that each row shows. The ObjectSampler may choose another, and a broken one is
  // replaced, both by (seed, epoch, position). Without `replace_broken`, a broken image's row is
  // black and has `no_image`.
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

class Worker;

// Fills batches ahead of their use, as far as free slots allow. The pixels depend on the set, the
// views, the seed and the rows alone. It prints nothing, and its threads take no signals.
class Loader {
 public:
  // Each slot has the Layout's bytes and outlives the loader. `plan` is called only from the
  // constructor, next() and release().
  Loader(dataset::ImageSet images, Plan plan, LoaderSettings settings, std::vector<uint8_t*> slots);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader();

  const Layout& layout() const { return layout_; }

  // Waits for the plan's next batch; nothing after the last. Rethrows what a worker threw for it.
  std::optional<Batch> next();

  // Hands a batch's slot back to be filled again. Slots may come back in any order.
  void release(int slot);

  // The time spent inside next() so far.
  double seconds_waited() const { return seconds_waited_; }

 private:
  // A batch on its way. Threads claim its rows one at a time.
  struct Job {
    Batch batch;
    int64_t claimed = 0;
    int64_t finished = 0;
    std::exception_ptr error;

    bool has_free_row() const { return !error && claimed < std::ssize(batch.rows.images); }
    bool is_done() const { return !has_free_row() && finished == claimed; }
  };

  void prefetch();
  void work(const std::stop_token& stop);
  void fill_row(Job& job, Worker& worker, std::unique_lock<std::mutex>& lock);

  const dataset::ImageSet images_;
  const Plan plan_;
  const LoaderSettings settings_;
  const Layout layout_;
  std::optional<ObjectSampler> objects_;  // for training crops
  const std::vector<uint8_t*> slots_;
  std::unique_ptr<Worker> own_worker_;
  double seconds_waited_ = 0;

  std::mutex mutex_;
  std::condition_variable_any row_free_;
  std::condition_variable job_done_;
  std::deque<Job> jobs_;  // in the plan's order, at most one for each slot
  int64_t planned_ = 0;
  int64_t prefetched_ = 0;             // batches
  std::vector<std::jthread> threads_;  // last, so that they end before what they use
};

}  // namespace swav::loader
