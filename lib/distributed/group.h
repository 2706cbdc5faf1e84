#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

namespace swav::dist {

// A process group. Every member makes the same calls in the same order, on contiguous tensors of
// one shape on the group's device. On a GPU the calls only order streams: the host does not wait.
// This class is the group of one rank; c10d stands behind larger ones.
class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }

  // If not, a caller may leave out the collectives and what prepares for them.
  virtual bool is_connected() const { return size() > 1; }

  // All-reduce, in place.
  virtual void sum(const at::Tensor& /*tensor*/) const {}

  // All-gather, stacked in rank order: [size, ...]. It may share memory with `tensor`.
  virtual at::Tensor gather(const at::Tensor& tensor) const { return tensor.unsqueeze(0); }

  // Replaces `tensor` by that of rank `source`.
  virtual void broadcast(const at::Tensor& /*tensor*/, int /*source*/) const {}
};

inline const Group& alone() {
  static const Group group;
  return group;
}

// The text that rank `source` of a CPU group gives as its `own`.
inline std::string text_of_rank(const Group& group, int source, std::string_view own) {
  auto length = std::ssize(own);
  group.broadcast(at::from_blob(&length, {1}, at::kLong), source);
  std::string text(own);
  text.resize(length);
  if (length > 0) group.broadcast(at::from_blob(text.data(), {length}, at::kByte), source);
  return text;
}

// A rank's contiguous part of `total` items, split as evenly as possible.
struct Share {
  int64_t begin = 0;
  int64_t count = 0;

  static Share of(int64_t total, int rank, int ranks) {
    const int64_t first = total * rank / ranks;
    return {first, total * (rank + 1) / ranks - first};
  }
  static Share of(int64_t total, const Group& group) {
    return of(total, group.rank(), group.size());
  }

  int64_t end() const { return begin + count; }
  bool contains(int64_t index) const { return index >= begin && index < end(); }
};

// A group with connections of its own, so that its traffic never queues behind another's.
class Channel : public Group {
 public:
  using Wait = std::function<void()>;

  // Starts an all-reduce. `tensor` holds the sum once the returned Wait has been called.
  virtual Wait start_sum(const at::Tensor& /*tensor*/) const {
    return [] {};
  }
};

}  // namespace swav::dist
