#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include "loader/loader.h"

namespace swav::device {

// Host memory from which a copy to `destination` does not make the host wait.
at::Tensor host_buffer(int64_t size, at::ScalarType type, at::Device destination);

// int64 [values] on the device. The host does not wait for the copy.
at::Tensor upload(std::span<const int64_t> values, at::Device device);

// A batch on the device. It is valid until the feed's next one.
struct Batch : loader::Batch {
  // For each loader::Run, [images, crops, height, width, channels]: uint8 RGB, or float32 bands.
  std::vector<at::Tensor> views;
  std::vector<at::Tensor> annotations;  // masks, boxes or values: uint8 [images, crops, bytes]

  int64_t images() const { return std::ssize(used); }

  // The images [first, end) with their targets, as far as there are any.
  Batch slice(int64_t first, int64_t end) const;
};

// A loader whose batches arrive on a device. For a GPU its slots are pinned, and each is copied on
// a side stream while the step before still computes.
class Feed {
 public:
  Feed(dataset::ImageSet images, loader::Plan plan, loader::LoaderSettings settings,
       at::Device device);

  // The host memory that its slots take.
  static int64_t bytes(const dataset::ImageSet& images, const loader::LoaderSettings& settings,
                       at::Device device);

  // Nothing after the plan's last batch.
  std::optional<Batch> next();

  double seconds_waited() const { return loader_.seconds_waited(); }

 private:
  struct Lent {
    int slot;
    std::optional<c10::Event> copied;
  };

  at::Tensor lend(int slot);
  void release_slots();

  at::Device device_;
  at::ScalarType type_;
  std::optional<c10::Stream> copy_stream_;  // none on the CPU, which reads the slots in place
  std::vector<at::Tensor> slots_;
  loader::Loader loader_;
  std::deque<Lent> lent_;
};

}  // namespace swav::device
