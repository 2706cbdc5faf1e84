#pragma once

#include <chrono>
#include <string>

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "distributed/group.h"
#include "distributed/watchdog.h"
#include "gpu/gpu.h"

namespace swav::dist {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

// The watchdog tells slow ranks from stalled ones, so Gloo waits as many milliseconds as 32 bits
// hold.
constexpr std::chrono::days gloo_timeout(24);

// Listens on `address` unless GLOO_SOCKET_IFNAME is set. Only connecting is subject to the timeout.
BackendPointer connect_gloo(const gpu::GroupPlan& plan, const std::string& address);

// A channel over Gloo or NCCL. A lost connection ends the process through the watchdog.
class BackendChannel final : public Channel {
 public:
  BackendChannel(BackendPointer backend, Watchdog& watchdog)
      : backend_(std::move(backend)), watchdog_(watchdog) {}

  int rank() const override { return backend_->getRank(); }
  int size() const override { return backend_->getSize(); }
  bool is_connected() const override { return true; }
  void sum(const at::Tensor& tensor) const override;
  at::Tensor gather(const at::Tensor& tensor) const override;
  void broadcast(const at::Tensor& tensor, int source) const override;
  Wait start_sum(const at::Tensor& tensor) const override;

  void shut_down() const { backend_->shutdown(); }

 private:
  void wait(const c10::intrusive_ptr<c10d::Work>& work) const;

  BackendPointer backend_;
  Watchdog& watchdog_;
};

}  // namespace swav::dist
