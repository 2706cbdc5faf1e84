#include "distributed/backends.h"

#include <fmt/format.h>

#include "base/error.h"

namespace swav::dist {
namespace {

// Gloo's all-gather goes round a ring and its all-reduce goes round twice, but its all-to-all takes
// one hop. Where latency dominates, every rank sends its part to all, and each adds them up.
bool is_quicker_by_all_to_all(const at::Tensor& tensor, int ranks) {
  return tensor.is_cpu() && tensor.nbytes() * ranks <= 128 << 10;
}

// Neither back end takes every dtype, and both take bytes.
at::Tensor bytes_of(const at::Tensor& tensor) {
  const auto bytes = static_cast<int64_t>(tensor.nbytes());
  TORCH_CHECK(tensor.is_contiguous(), "a collective needs a contiguous tensor");
  return at::empty({0}, tensor.options().dtype(at::kByte))
      .set_(tensor.storage(), tensor.storage_offset() * tensor.element_size(), {bytes}, {1});
}

}  // namespace

// With asyncOp off, NCCL runs on the current stream and saves two events a call.
void BackendChannel::sum(const at::Tensor& tensor) const {
  if (tensor.numel() == 0) return;
  if (is_quicker_by_all_to_all(tensor, size())) {
    const at::Tensor parts = gather(tensor);
    const at::Tensor total = tensor.detach().copy_(parts[0]);
    for (int rank = 1; rank < size(); ++rank) total.add_(parts[rank]);
    return;
  }
  std::vector<at::Tensor> tensors = {tensor.detach()};
  wait(backend_->allreduce(tensors, {.asyncOp = false}));
}

at::Tensor BackendChannel::gather(const at::Tensor& tensor) const {
  std::vector<int64_t> shape = tensor.sizes().vec();
  shape.insert(shape.begin(), size());
  at::Tensor stacked = at::empty(shape, tensor.options());
  if (tensor.numel() == 0) return stacked;
  at::Tensor input = bytes_of(tensor);
  at::Tensor output = bytes_of(stacked);
  if (is_quicker_by_all_to_all(tensor, size())) {
    at::Tensor copies = input.expand({size(), -1}).contiguous().view(-1);
    std::vector<int64_t> even_split;
    wait(backend_->alltoall_base(output, copies, even_split, even_split));
  } else {
    wait(backend_->_allgather_base(output, input, {.asyncOp = false}));
  }
  return stacked;
}

void BackendChannel::broadcast(const at::Tensor& tensor, int source) const {
  if (tensor.numel() == 0) return;
  std::vector<at::Tensor> tensors = {bytes_of(tensor)};
  wait(backend_->broadcast(tensors, {.rootRank = source, .asyncOp = false}));
}

Channel::Wait BackendChannel::start_sum(const at::Tensor& tensor) const {
  std::vector<at::Tensor> tensors = {tensor};
  return [this, work = backend_->allreduce(tensors)] { wait(work); };
}

void BackendChannel::wait(const c10::intrusive_ptr<c10d::Work>& work) const {
  if (!work) return;  // It is on the current stream already.
  const Watchdog::Exemption exempt(watchdog_, Idle::waiting_for_ranks);
  try {
    work->wait();
  } catch (const std::exception& error) {
    // The rank at the other end has most likely died, and the watchdog is about to name it.
    watchdog_.fail(exit_status::failed, fmt::format("a collective failed: {}", error.what()),
                   std::chrono::seconds(3));
  }
}

}  // namespace swav::dist
