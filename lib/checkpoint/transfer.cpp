#include "checkpoint/transfer.h"

#include <stdexcept>

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "base/error.h"
#include "formats/tensors.h"

namespace swav::checkpoint {
namespace {

// As bytes, which every back end can send.
void broadcast(std::span<char> memory, int source, const dist::Group& group) {
  if (memory.empty()) return;
  group.broadcast(at::from_blob(memory.data(), std::ssize(memory), at::kByte), source);
}

dist::Share share_of(const State::Entry& entry, int rank, const dist::Group& group) {
  return dist::Share::of(entry.sharding->total, rank, group.size());
}

at::Tensor empty_share(const State::Entry& entry, dist::Share share) {
  std::vector<int64_t> shape = entry.tensor.sizes().vec();
  shape.at(entry.sharding->dim) = share.count;
  return at::empty(shape, entry.tensor.scalar_type());
}

void require_own_share(const State::Entry& entry, const dist::Group& group) {
  if (entry.tensor.size(entry.sharding->dim) != share_of(entry, group.rank(), group).count)
    throw std::logic_error(entry.name + " is not the size of this rank's share");
}

}  // namespace

at::Tensor collect(const State::Entry& entry, const dist::Group& group) {
  const bool is_first = group.rank() == 0;
  if (!entry.sharding) return is_first ? formats::compact_copy(entry.tensor) : at::Tensor();

  require_own_share(entry, group);
  at::Tensor full;
  if (is_first) full = at::empty(entry.full_shape(), entry.tensor.scalar_type());
  for (int rank = 0; rank < group.size(); ++rank) {
    const dist::Share share = share_of(entry, rank, group);
    at::Tensor shard = entry.tensor.detach();
    if (rank > 0) {
      shard = rank == group.rank() ? formats::compact_copy(shard) : empty_share(entry, share);
      broadcast(formats::memory_of(shard), rank, group);
    }
    if (is_first) full.narrow(entry.sharding->dim, share.begin, share.count).copy_(shard);
  }
  return full;
}

void distribute(const at::Tensor& full, const State::Entry& entry, const dist::Group& group) {
  const bool is_first = group.rank() == 0;
  if (!entry.sharding) {
    const at::Tensor copy =
        is_first ? full : at::empty(entry.tensor.sizes(), entry.tensor.scalar_type());
    broadcast(formats::memory_of(copy), 0, group);
    entry.tensor.detach().copy_(copy);
    return;
  }

  require_own_share(entry, group);
  for (int rank = 0; rank < group.size(); ++rank) {
    const dist::Share share = share_of(entry, rank, group);
    const at::Tensor shard =
        is_first ? full.narrow(entry.sharding->dim, share.begin, share.count).contiguous()
                 : empty_share(entry, share);
    if (rank > 0) broadcast(formats::memory_of(shard), 0, group);
    if (rank == group.rank()) entry.tensor.detach().copy_(shard);
  }
}

std::string from_first_rank(const dist::Group& group, const std::function<std::string()>& produce) {
  std::string text;
  bool failed = false;
  try {
    if (group.rank() == 0) text = produce();
  } catch (const InputError& error) {
    text = error.what();
    failed = true;
  }
  broadcast({reinterpret_cast<char*>(&failed), sizeof(failed)}, 0, group);
  text = dist::text_of_rank(group, 0, text);
  if (failed) throw InputError("{}", text);
  return text;
}

}  // namespace swav::checkpoint
