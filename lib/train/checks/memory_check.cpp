#include "train/checks/memory_check.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "device/memory.h"
#include "train/checks/footprint.h"

namespace swav::train {
namespace {

constexpr double min_cpu_share = 0.5;  // of a GPU's activation memory, as in bottleneck blocks

// Even where the estimate says that the micro-batch should have fitted, it is at least halved.
std::string suggest_micro_batch(const Job& job, const Footprint& footprint, double bytes) {
  const int64_t fitting = footprint.micro_batch_within(bytes, job.images_per_rank);
  if (job.micro_batch == 1 || fitting == 0) {
    return "no train.micro_batch is small enough, so use a smaller train.batch_size, smaller "
           "augment.crops or a smaller model";
  }
  return fmt::format(
      "try train.micro_batch={}, which keeps the batch size and computes the batch in parts",
      std::min(fitting, job.micro_batch / 2));
}

void check_state(const Objective& objective, const Footprint& footprint, double bytes) {
  if (footprint.state_bytes() <= bytes) return;
  throw InputError(
      "the model cannot fit at any batch size: its {} with their gradients and moments take "
      "{:.1f} GB on a rank, and there are {:.1f}; use {}",
      count_of(objective.model.parameter_count(), "parameter"), footprint.state_bytes() / 1e9,
      bytes / 1e9, std::ranges::max_element(footprint.state, {}, [](const auto& part) {
                     return part.second;
                   })->first);
}

// The kernel would kill the process, where a GPU's allocator throws.
void check_activations_on_host(const Job& job, const Footprint& footprint, double bytes) {
  const double least = min_cpu_share * footprint.per_micro_batch_image * job.micro_batch;
  const double left = bytes - footprint.state_bytes();
  if (least <= left) return;
  job.settings.config.refuse(
      job.settings.micro_batch ? "train.micro_batch" : "train.batch_size",
      fmt::format(
          "would run out of memory: {} at once take over {:.1f} GB, and {:.1f} are left; {}",
          count_of(job.micro_batch, "image"), least / 1e9, left / 1e9,
          suggest_micro_batch(job, footprint, bytes)));
}

// Pinned memory cannot be swapped out.
void check_prefetching(const Job& job, const dist::World& world, const device::Hardware& hardware) {
  const double each =
      device::Feed::bytes(job.images, job.loader_settings(hardware.workers), hardware.device);
  const auto limit = static_cast<double>(device::host_memory_limit());
  if (each * world.local_size() <= limit) return;
  job.settings.config.refuse(
      "train.batch_size",
      fmt::format("would run out of host memory: prefetching takes {:.1f} GB for each of this "
                  "machine's {}, and it has {:.1f}; use a smaller batch, smaller augment.crops or "
                  "fewer bands",
                  each / 1e9, count_of(world.local_size(), "rank"), limit / 1e9));
}

Footprint check_memory(const Job& job, const dist::World& world, const device::Hardware& hardware) {
  const Objective shapes(job, world, at::kMeta);
  Footprint footprint(job, shapes, hardware.type);
  const auto bytes = static_cast<double>(device::memory_limit(hardware.device));
  check_state(shapes, footprint, bytes);
  if (hardware.device.is_cpu()) check_activations_on_host(job, footprint, bytes);
  check_prefetching(job, world, hardware);
  return footprint;
}

}  // namespace

void run_within_memory(const Job& job, const dist::World& world, const device::Hardware& hardware,
                       const std::function<void()>& work) {
  const Footprint footprint = check_memory(job, world, hardware);
  try {
    work();
  } catch (const std::exception& error) {
    if (!device::is_out_of_memory(error)) throw;
    const auto bytes = static_cast<double>(device::memory_limit(hardware.device));
    throw Error(
        "out of memory on {}: {} at once take about {:.1f} GB, and {:.1f} are available; {}",
        hardware.device.str(), count_of(job.micro_batch, "image"),
        footprint.peak(job.images_per_rank, job.micro_batch) / 1e9, bytes / 1e9,
        suggest_micro_batch(job, footprint, bytes));
  }
}

}  // namespace swav::train
