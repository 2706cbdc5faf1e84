#include "train/memory_check.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "device/memory.h"

namespace swav::train {
namespace {

std::string remedy(const Job& job, int64_t fitting) {
  if (job.piece == 1)
    return "use smaller augment.crops, a smaller model or a smaller train.batch_size";
  return fmt::format(
      "try train.micro_batch={}, which keeps the batch and puts it through the "
      "backbone in pieces",
      std::bit_floor<uint64_t>(std::max<int64_t>(fitting, 1)));
}

}  // namespace

void check_memory(const Job& job, const device::Hardware& hardware,
                  const model::Backbone& backbone) {
  if (!hardware.device.is_cpu() || job.settings.model.freeze_backbone) return;
  double image_bytes = 0;
  for (const image::CropGroup& group : job.settings.augment.crops) {
    image_bytes +=
        1.0 * group.count * backbone.activations(group.size) * c10::elementSize(hardware.type);
  }
  const auto limit = static_cast<double>(device::host_memory_limit());
  if (image_bytes * job.piece <= limit) return;
  // The estimate is a floor, so the advice leaves as much again spare.
  job.settings.config.refuse(
      job.settings.micro_batch ? "train.micro_batch" : "train.batch_size",
      fmt::format(
          "would run out of memory: {} at once take over {:.1f} GB, and there are {:.1f}; {}",
          count_of(job.piece, "image"), image_bytes * job.piece / 1e9, limit / 1e9,
          remedy(job, static_cast<int64_t>(limit / 2 / image_bytes))));
}

void explain_out_of_memory(const Job& job, const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    if (!device::is_out_of_memory(error)) throw;
    throw Error("out of memory with {} a rank in the backbone at once; {}",
                count_of(job.piece, "image"), remedy(job, job.piece / 2));
  }
}

}  // namespace swav::train
