#include "train/benchmark.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "base/error.h"
#include "base/stopwatch.h"
#include "dataset/survey.h"
#include "device/memory.h"
#include "launch/signals.h"
#include "train/learner.h"

namespace swav::train {
namespace {

constexpr int warm_up_steps = 2;
constexpr int max_warm_up_skips = 20;  // fp16 needs some to find its loss scale

// `work(count)` handles that many batches, and returns when they are done.
Rate measure(const Job& job, const dist::World& world, Sampling sampling,
             const std::function<void(int64_t)>& work) {
  std::vector<double> rates;
  for (int64_t count = 1; std::ssize(rates) < sampling.samples;) {
    world.throw_if_stopped();
    const Stopwatch watch;
    work(count);
    const double seconds = watch.seconds();
    if (rates.empty() && world.agree({seconds < sampling.seconds})[0]) {
      count *= 2;
    } else {
      rates.push_back(count * job.settings.batch_size / seconds);
    }
  }
  std::ranges::sort(rates);
  return {rates[rates.size() / 2], rates.front(), rates.back()};
}

}  // namespace

Rate time_loader(const Job& job, int workers, bool cached, Sampling sampling) {
  loader::LoaderSettings settings = job.loader_settings(workers);
  if (!cached) settings.cache.reset();
  const int64_t fitting = settings.cache ? job.settings.data.cache_bytes() : 0;
  const std::shared_ptr<loader::ImageCache> cache = settings.cache;
  // The same batches repeat, so that the cache is timed on images that it holds.
  int64_t batches = job.steps_per_epoch;
  if (cache) {
    device::Feed first(job.images, job.sampler.plan(0, batches), settings, at::kCPU);
    for (batches = 0; cache->bytes() < 0.9 * fitting && first.next();) ++batches;
  }
  const auto again = [&job, batches = std::max<int64_t>(batches, 1)](int64_t batch) {
    loader::Rows rows = job.sampler.rows(batch % batches);
    rows.epoch = batch / batches;
    return std::optional(rows);
  };
  device::Feed feed(job.images, again, settings, at::kCPU);
  feed.next();
  return measure(job, dist::World(), sampling, [&](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const device::Batch batch = feed.next().value();
      if (batch.broken.empty()) continue;
      throw InputError("{} is broken, which would distort the timing: {}",
                       job.images.name(batch.broken[0].image), batch.broken[0].reason);
    }
  });
}

Rate time_first_epoch(const Job& job, int workers) {
  loader::LoaderSettings settings = job.loader_settings(workers);
  settings.cache.reset();
  const Stopwatch watch;
  device::Feed feed(job.images, job.sampler.plan(0, job.steps_per_epoch), settings, at::kCPU);
  while (feed.next()) launch::throw_if_stopped();
  const double rate = job.steps_per_epoch * job.settings.batch_size / watch.seconds();
  return {rate, rate, rate};
}

Rate time_steps(const Job& job, const dist::World& world, const device::Hardware& hardware,
                Sampling sampling) {
  Learner learner(job, world, hardware);
  const int64_t step = learner.start_for_timing();
  device::Feed feed = learner.feed(job.full_size_step, job.full_size_step + 1);
  const device::Batch batch = feed.next().value();
  const auto steps = [&](int64_t count) {
    monitor::StepResult result;
    for (int64_t i = 0; i < count; ++i) result = learner.step(step, batch);
    return result.accepted.item<bool>();  // Waits for the device.
  };
  for (int skipped = 0; !steps(warm_up_steps); skipped += warm_up_steps) {
    if (skipped >= max_warm_up_skips)
      throw Error("the steps give non-finite values; lower optim.lr");
  }
  // Resets the peak, since cuDNN's autotuning takes all free memory.
  if (!hardware.device.is_cpu()) device::take_peak_bytes(hardware.device);
  return measure(job, world, sampling, steps);
}

Rate time_training(const Job& job, const device::Hardware& hardware) {
  const dist::World alone;
  Learner learner(job, alone, hardware);
  const int64_t step = learner.start_for_timing();
  device::Feed feed = learner.feed(job.full_size_step, std::numeric_limits<int32_t>::max());
  const auto steps = [&](int64_t count) {
    monitor::StepResult result;
    for (int64_t i = 0; i < count; ++i) result = learner.step(step, feed.next().value());
    result.accepted.item<bool>();  // Waits for the device.
  };
  steps(warm_up_steps);
  return measure(job, alone, {.samples = 3}, steps);
}

double time_inference(const model::Model& model, const dataset::ImageSet& images,
                      const device::Hardware& hardware) {
  const dist::World alone;
  const eval::Extractor extractor{.model = model,
                                  .hardware = hardware,
                                  .world = alone,
                                  .batch_size = eval::inference_batch(model, hardware.device),
                                  .names_broken = false};
  const auto rate = [&](int64_t batches) {
    const dataset::ImageSet sample = dataset::sample(images, batches * extractor.batch_size);
    const Stopwatch watch;
    extractor.all(sample).features.sum().item<float>();  // Waits for the device.
    return sample.size() / watch.seconds();
  };
  rate(1);
  return rate(4);
}

}  // namespace swav::train
