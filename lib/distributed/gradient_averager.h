#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include <ATen/core/Tensor.h>

#include "distributed/group.h"
#include "distributed/options.h"

namespace swav::dist {

// Holds the gradients of float32 parameters in one buffer, and averages them over the ranks while
// the backward pass runs. A step is: zero(), any backward passes but the last, arm(), the last one,
// finish(). The order of every sum is fixed by the list of parameters alone.
class GradientAverager {
 public:
  struct Parameter {
    at::Tensor tensor;
    // Each rank has its own part, whose gradient already sums all ranks' losses: it is only
    // divided.
    bool is_sharded = false;
  };

  // List `parameters` in the order of the forward pass; frozen ones may be among them. Each one's
  // .grad becomes a 64-byte aligned view of the buffer, with its strides. `ranks` is
  // World::gradients().
  GradientAverager(const std::vector<Parameter>& parameters, const Channel& ranks,
                   const Options& options = {});
  GradientAverager(const GradientAverager&) = delete;
  GradientAverager& operator=(const GradientAverager&) = delete;
  ~GradientAverager();

  void zero();

  // The next backward pass sends each bucket as soon as that pass has nothing more to add to it.
  void arm();

  // Sends what is left. Work queued after it sees the averages; on a GPU the host does not wait.
  void finish();

 private:
  struct Bucket {
    at::Tensor gradients;  // a slice of the buffer
    at::Tensor wire;       // what is summed: the same memory, or a bfloat16 copy
    size_t end = 0;        // one past its last parameter in replicated_
    Channel::Wait wait;
  };
  enum class Phase { accumulating, armed, sending };

  void on_gradient(size_t index);
  void send_next_bucket();

  const Channel& ranks_;
  at::Tensor buffer_;
  at::Tensor sharded_;                  // the end of the buffer
  std::vector<at::Tensor> replicated_;  // last first, as the backward pass reaches them
  std::vector<Bucket> buckets_;
  std::vector<std::function<void()>> unhook_;  // They also keep the accumulators alive.

  Phase phase_ = Phase::accumulating;
  std::vector<bool> is_awaited_;  // by index in replicated_
  size_t settled_ = 0;            // leading parameters that are not awaited
  size_t sent_ = 0;               // buckets
};

}  // namespace swav::dist
