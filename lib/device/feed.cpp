#include "device/feed.h"

#include <algorithm>
#include <bit>

#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace swav::device {
namespace {

int slot_count(at::Device device) { return device.is_cpu() ? 2 : 4; }

std::vector<at::Tensor> allocate_slots(const dataset::ImageSet& images,
                                       const loader::LoaderSettings& settings, at::Device device) {
  const int64_t bytes = loader::Layout(images, settings.views, settings.batch_size).bytes;
  std::vector<at::Tensor> slots(slot_count(device));
  for (at::Tensor& slot : slots) slot = host_buffer(bytes, at::kByte, device);
  return slots;
}

std::vector<uint8_t*> addresses(const std::vector<at::Tensor>& slots) {
  std::vector<uint8_t*> pointers(slots.size());
  std::ranges::transform(slots, pointers.begin(), &at::Tensor::data_ptr<uint8_t>);
  return pointers;
}

}  // namespace

at::Tensor host_buffer(int64_t size, at::ScalarType type, at::Device destination) {
  return at::empty({size}, at::TensorOptions(type).pinned_memory(!destination.is_cpu()));
}

at::Tensor upload(std::span<const int64_t> values, at::Device device) {
  const at::Tensor staged = host_buffer(std::ssize(values), at::kLong, device);
  std::ranges::copy(values, staged.data_ptr<int64_t>());
  return staged.to(device, at::kLong, /*non_blocking=*/true);
}

Batch Batch::slice(int64_t first, int64_t end) const {
  const auto part = [&](const std::vector<int64_t>& all) {
    return std::vector(all.begin() + std::min(first, std::ssize(all)),
                       all.begin() + std::min(end, std::ssize(all)));
  };
  Batch own{{.used = part(used), .labels = part(labels)}, views, annotations};
  for (at::Tensor& view : own.views) view = view.slice(0, first, end);
  for (at::Tensor& each : own.annotations) each = each.slice(0, first, end);
  return own;
}

Feed::Feed(dataset::ImageSet images, loader::Plan plan, loader::LoaderSettings settings,
           at::Device device)
    : device_(device),
      type_(images.reading().is_rgb() ? at::kByte : at::kFloat),
      slots_(allocate_slots(images, settings, device)),
      loader_(std::move(images), std::move(plan), std::move(settings), addresses(slots_)) {
  if (device.is_cpu()) return;
  copy_stream_ = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

int64_t Feed::bytes(const dataset::ImageSet& images, const loader::LoaderSettings& settings,
                    at::Device device) {
  const uint64_t slot = loader::Layout(images, settings.views, settings.batch_size).bytes;
  // LibTorch rounds pinned blocks up to a power of two.
  return slot_count(device) * static_cast<int64_t>(device.is_cpu() ? slot : std::bit_ceil(slot));
}

at::Tensor Feed::lend(int slot) {
  Lent& lent = lent_.emplace_back(slot);
  if (!copy_stream_) return slots_[slot];

  const c10::impl::VirtualGuardImpl backend(device_.type());
  const c10::Stream compute_stream = backend.getStream(device_);
  const c10::StreamGuard on_copy_stream(*copy_stream_);
  at::Tensor pixels = slots_[slot].to(device_, at::kByte, /*non_blocking=*/true);
  lent.copied.emplace(device_.type());
  lent.copied->record(*copy_stream_);
  lent.copied->block(compute_stream);
  // The allocator must not reuse this memory for a later copy while the step still reads it.
  backend.recordDataPtrOnStream(pixels.storage().data_ptr(), compute_stream);
  return pixels;
}

void Feed::release_slots() {
  while (!lent_.empty()) {
    const Lent& oldest = lent_.front();
    if (oldest.copied && !oldest.copied->query()) {
      if (lent_.size() < slots_.size()) return;
      oldest.copied->synchronize();  // The loader has no slot left to fill.
    }
    loader_.release(oldest.slot);
    lent_.pop_front();
  }
}

std::optional<Batch> Feed::next() {
  release_slots();
  std::optional<loader::Batch> loaded = loader_.next();
  if (!loaded) return std::nullopt;
  Batch batch{*std::move(loaded)};
  const at::Tensor pixels = lend(batch.slot);
  for (const loader::Run& run : loader_.layout().runs) {
    batch.views.push_back(
        pixels.narrow(0, run.offset, batch.images() * run.crops * run.crop_bytes())
            .view(type_)
            .view({batch.images(), run.crops, run.size, run.width, -1}));
    if (run.target_bytes == 0) continue;
    batch.annotations.push_back(
        pixels.narrow(0, run.target_offset, batch.images() * run.crops * run.target_bytes)
            .view({batch.images(), run.crops, -1}));
  }
  return batch;
}

}  // namespace swav::device
