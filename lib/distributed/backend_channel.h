#pragma once

#include "distributed/backends.h"
#include "distributed/channel.h"
#include "distributed/watchdog.h"

namespace swav::dist {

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
