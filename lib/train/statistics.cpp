#include "train/statistics.h"

#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>

namespace swav::train {
namespace {

// In elements, so that every tensor keeps the alignment that cuDNN and 16-byte loads expect.
int64_t padded(int64_t size) { return (size + 15) / 16 * 16; }

}  // namespace

RunningStatistics::Buffer RunningStatistics::gather(const State& state, at::TensorOptions options) {
  std::vector<at::Tensor> tensors;
  int64_t size = 0;
  for (const State::Entry& entry : state.entries()) {
    if (!entry.is_running_statistic() || entry.tensor.dtype() != options.dtype()) continue;
    tensors.push_back(entry.tensor);
    size += padded(entry.tensor.numel());
  }
  const at::Tensor buffer = at::zeros({std::max<int64_t>(size, 1)}, options);
  int64_t offset = 0;
  for (const at::Tensor& tensor : tensors) {
    tensor.set_data(buffer.narrow(0, offset, tensor.numel()).view_as(tensor).copy_(tensor));
    offset += padded(tensor.numel());
  }
  return {buffer, buffer.clone()};
}

RunningStatistics::RunningStatistics(const State& state, at::Device device)
    : values_(gather(state, at::TensorOptions(device).dtype(at::kFloat))),
      counts_(gather(state, at::TensorOptions(device).dtype(at::kLong))) {}

void RunningStatistics::mark() {
  for (const Buffer& buffer : {values_, counts_}) buffer.marked.copy_(buffer.now);
}

void RunningStatistics::undo() {
  for (const Buffer& buffer : {values_, counts_}) buffer.now.copy_(buffer.marked);
}

void RunningStatistics::undo_unless(const at::Tensor& accepted) {
  for (const Buffer& buffer : {values_, counts_}) {
    buffer.now.copy_(at::where(accepted, buffer.now, buffer.marked));
  }
}

}  // namespace swav::train
