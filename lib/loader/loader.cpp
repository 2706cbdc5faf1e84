#include "loader/loader.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/signals_blocked.h"
#include "base/stopwatch.h"
#include "loader/worker.h"

namespace swav::loader {

void read(config::Section section, DataOptions& options) {
  section.read("path", options.path, "A folder of images, a list of paths, or a folder of shards")
      .harmless();
  section
      .read("targets", options.targets,
            "For a task: a folder of masks, or boxes or polygons in COCO, CVAT, VOC, labelme or "
            "YOLO files; null "
            "looks beside the images")
      .harmless();
  options.reading.read(section);
  image::read(section, options.view);
  section.read("sample", options.sample,
               "Train on at most this many of the images, always the same random ones",
               config::at_least(1));
  section
      .read("workers", options.workers, "Threads that load images on each rank",
            config::between(0, 1024))
      .harmless();
  section
      .read("cache_gb", options.cache_gb, "Gigabytes of decoded images that each rank may keep",
            config::between(0, 1e6))
      .harmless();
  section
      .read("max_broken", options.max_broken,
            "The run stops once more than this fraction of the images is unreadable",
            config::probability)
      .harmless();
  if (!options.path) {
    section.reject("path", "is required: name a folder of images, a list of paths or shards");
  }
}

Layout::Layout(const dataset::ImageSet& set, const image::Views& views, int64_t max_images)
    : images(max_images) {
  if (const auto* view = std::get_if<image::View>(&views)) {
    runs.push_back({.size = view->size, .width = view->size, .crops = 1});
  } else {
    int crop = 0;
    for (const image::CropGroup& group : std::get<std::vector<image::CropGroup>>(views)) {
      if (runs.empty() || runs.back().size != group.size || runs.back().width != group.columns()) {
        runs.push_back({.size = group.size,
                        .width = group.columns(),
                        .first_crop = crop,
                        .target_bytes =
                            set.targets() ? set.targets()->bytes(group.columns(), group.size) : 0});
      }
      runs.back().crops += group.count;
      crop += group.count;
    }
  }
  const auto reserve = [&](int64_t each) {
    return std::exchange(bytes, bytes + (images * each + 63) / 64 * 64);
  };
  for (Run& run : runs) {
    if (!set.reading().is_rgb())
      run.pixel_bytes = int64_t{sizeof(float)} * set.reading().channel_count();
    run.offset = reserve(run.crops * run.crop_bytes());
    run.target_offset = reserve(run.crops * run.target_bytes);
  }
}

Loader::Loader(dataset::ImageSet images, Plan plan, LoaderSettings settings,
               std::vector<uint8_t*> slots)
    : images_(std::move(images)),
      plan_(std::move(plan)),
      settings_(std::move(settings)),
      layout_(images_, settings_.views, settings_.batch_size),
      slots_(std::move(slots)),
      own_worker_(std::make_unique<Worker>(images_, settings_, layout_, objects_)) {
  if (!std::holds_alternative<image::View>(settings_.views)) objects_.emplace(images_);
  for (int slot = 0; slot < std::ssize(slots_); ++slot) release(slot);
  const SignalsBlocked blocked;
  for (int i = 0; i < settings_.workers; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
}

Loader::~Loader() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

std::optional<Batch> Loader::next() {
  const Stopwatch watch;
  std::unique_lock lock(mutex_);
  if (jobs_.empty()) {
    if (!plan_(planned_)) return std::nullopt;
    throw Error("the loader cannot fill a batch while its caller holds every slot");
  }
  Job& job = jobs_.front();
  while (threads_.empty() && job.has_free_row()) fill_row(job, *own_worker_, lock);
  job_done_.wait(lock, [&] { return job.is_done(); });
  seconds_waited_ += watch.seconds();
  if (job.error) std::rethrow_exception(job.error);

  Batch batch = std::move(job.batch);
  jobs_.pop_front();
  if (!images_.classes().empty()) {
    for (const int64_t image : batch.used)
      batch.labels.push_back(image == Batch::no_image ? image : images_.label(image));
  }
  std::ranges::sort(batch.broken, {}, &dataset::Broken::image);
  const auto repeats = std::ranges::unique(batch.broken, {}, &dataset::Broken::image);
  batch.broken.erase(repeats.begin(), repeats.end());
  return batch;
}

void Loader::release(int slot) {
  const std::scoped_lock lock(mutex_);
  std::optional<Rows> rows = plan_(planned_);
  if (!rows) return;
  if (std::ssize(rows->images) > layout_.images) {
    throw Error("a batch of {} images does not fit the loader's slots of {}", rows->images.size(),
                layout_.images);
  }
  std::vector<int64_t> used(rows->images.size());
  jobs_.push_back({.batch = {slot, std::move(*rows), std::move(used)}});
  ++planned_;
  prefetch();
  row_free_.notify_all();
}

// Remote images are asked for well before their slot is free, since each takes long to come.
void Loader::prefetch() {
  if (images_.prefetch_distance() == 0) return;
  const image::Detail need = image::detail_for(settings_.views);
  for (; prefetched_ < planned_ + images_.prefetch_distance() / layout_.images; ++prefetched_) {
    const std::optional<Rows> rows = plan_(prefetched_);
    if (!rows) return;
    for (const int64_t image : rows->images) {
      if (!settings_.cache || !settings_.cache->find(image, need)) images_.prefetch(image);
    }
  }
}

void Loader::work(const std::stop_token& stop) {
  Worker worker(images_, settings_, layout_, objects_);
  std::unique_lock lock(mutex_);
  auto job = jobs_.end();
  const auto find_job = [&] {
    job = std::ranges::find_if(jobs_, &Job::has_free_row);
    return job != jobs_.end();
  };
  while (row_free_.wait(lock, stop, find_job) && !stop.stop_requested()) {
    fill_row(*job, worker, lock);
  }
}

// Releases `lock` for the work itself. The job stays, since it has an unfinished row.
void Loader::fill_row(Job& job, Worker& worker, std::unique_lock<std::mutex>& lock) {
  const int64_t row = job.claimed++;
  Batch& batch = job.batch;
  std::vector<dataset::Broken> broken;
  std::exception_ptr error;
  lock.unlock();
  try {
    batch.used[row] = worker.fill(batch.rows, row, slots_[batch.slot], broken);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  batch.broken.insert(batch.broken.end(), broken.begin(), broken.end());
  if (!job.error) job.error = std::move(error);
  ++job.finished;
  if (job.is_done()) job_done_.notify_one();
}

}  // namespace swav::loader
