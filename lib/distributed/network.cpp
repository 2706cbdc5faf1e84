#include "distributed/network.h"

#include <cstdlib>
#include <future>
#include <map>
#include <mutex>
#include <optional>

#include <sys/resource.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "base/error.h"
#include "base/log.h"
#include "distributed/backends.h"
#include "distributed/rendezvous.h"
#include "launch/socket.h"

namespace swav::dist {
namespace {

// A call to a store whose host is frozen never returns, and the watchdog is not running yet.
template <typename Work>
auto guard_against_frozen_store(const config::Duration& timeout, Work work) {
  const std::chrono::duration<double> limit(2 * timeout.seconds() + 5);
  std::future<void> alarm;
  std::promise<void> done;  // Destroyed first, which wakes the alarm.
  alarm = std::async(std::launch::async, [limit, finished = done.get_future()] {
    if (finished.wait_for(limit) == std::future_status::ready) return;
    log::write(log::Level::error,
               "rank 0 or its launcher has stalled while the ranks were meeting");
    std::_Exit(exit_status::failed);
  });
  return work();
}

void prepare_process(const launch::Placement& placement) {
  set_nccl_defaults(placement);

  // c10d logs a stack trace for each lost connection, which buries the message that names the rank.
  if (!launch::process_environment("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = c10::GLOG_ERROR;
  // Each Gloo group connects every pair of ranks.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// Gloo cannot send to the sender, so a lone rank receives its own latest heartbeat.
Watchdog::Ring ring_of_one() {
  const auto mutex = std::make_shared<std::mutex>();
  const auto beat = std::make_shared<std::vector<std::byte>>();
  const auto send = [=](std::span<std::byte> bytes) {
    const std::scoped_lock lock(*mutex);
    beat->assign(bytes.begin(), bytes.end());
  };
  const auto receive = [=](std::span<std::byte> bytes) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const std::scoped_lock lock(*mutex);
    std::ranges::copy(*beat, bytes.begin());
  };
  return {send, receive};
}

Watchdog::Ring ring_over(const BackendPointer& backend) {
  const int size = backend->getSize();
  if (size == 1) return ring_of_one();
  const int next = (backend->getRank() + 1) % size;
  const int previous = (backend->getRank() + size - 1) % size;
  const auto wrap = [](std::span<std::byte> bytes) {
    return std::vector{at::from_blob(bytes.data(), std::ssize(bytes), at::kByte)};
  };
  const auto send = [=](std::span<std::byte> bytes) {
    std::vector<at::Tensor> tensors = wrap(bytes);
    backend->send(tensors, next, /*tag=*/0)->wait(gloo_timeout);
  };
  const auto receive = [=](std::span<std::byte> bytes) {
    std::vector<at::Tensor> tensors = wrap(bytes);
    backend->recv(tensors, previous, /*tag=*/0)->wait(gloo_timeout);
  };
  return {send, receive};
}

class C10dNetwork final : public Network {
 public:
  C10dNetwork(const launch::Placement& placement, const config::Duration& timeout,
              at::Device device)
      : place_(placement),
        timeout_(timeout),
        device_(device),
        rendezvous_(rendezvous(placement, timeout)) {
    const BackendPointer ring = connect_gloo(plan("watchdog", place_.size), rendezvous_.address);
    BackendPointer host = connect_gloo(plan("host", place_.size), rendezvous_.address);
    watchdog_.emplace(place_, rendezvous_.processes, timeout_, ring_over(ring));
    host_.emplace(std::move(host), *watchdog_);
  }

  ~C10dNetwork() override {
    // NCCL's threads use the store, so rank 0 keeps serving it until all have shut down.
    for (const auto& [name, channel] : channels_) channel.shut_down();
    host_->gather(at::zeros({1}));
    watchdog_.reset();
  }

  Watchdog& watchdog() override { return *watchdog_; }
  const Channel& host() override { return *host_; }

  const Channel& on_device(const std::string& name, int count) override {
    const std::string key = fmt::format("{}/{}", name, count);
    if (const auto found = channels_.find(key); found != channels_.end()) return found->second;
    const gpu::GroupPlan group = plan(key, count);
    const Watchdog::Exemption exempt(*watchdog_, Idle::waiting_for_ranks);
    // Connecting has a timeout, and waiting for a slow rank has not.
    host_->gather(at::zeros({1}));
    BackendPointer backend = device_.is_cpu() ? connect_gloo(group, rendezvous_.address)
                                              : gpu::cuda().connect_nccl(group, device_);
    return channels_.try_emplace(key, std::move(backend), *watchdog_).first->second;
  }

  std::string gpu() const override {
    return device_.is_cpu() ? "" : gpu::cuda().properties(device_.index()).uuid;
  }

 private:
  gpu::GroupPlan plan(const std::string& name, int count) const {
    const int first = place_.rank / count * count;
    const std::chrono::duration<double> timeout(timeout_.seconds());
    return {.store = c10::make_intrusive<c10d::PrefixStore>(fmt::format("{}/{}", name, first),
                                                            rendezvous_.store),
            .first = first,
            .rank = place_.rank - first,
            .size = count,
            .timeout = std::chrono::ceil<std::chrono::milliseconds>(timeout)};
  }

  launch::Placement place_;
  config::Duration timeout_;
  at::Device device_;
  Rendezvous rendezvous_;
  std::optional<Watchdog> watchdog_;
  std::optional<BackendChannel> host_;
  std::map<std::string, BackendChannel> channels_;
};

}  // namespace

void set_nccl_defaults(const launch::Placement& placement) {
  // Two communicators run at once, which can deadlock unless NCCL orders their kernels, and unless
  // every algorithm has connected before the first of them is in flight.
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", "1", /*overwrite=*/0);
  setenv("NCCL_RUNTIME_CONNECT", "0", /*overwrite=*/0);
  if (placement.local_size == placement.size) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
}

std::unique_ptr<Network> Network::join(launch::Placement placement, const config::Duration& timeout,
                                       at::Device device) {
  prepare_process(placement);
  std::optional<launch::Socket> reserved;
  if (placement.size == 1) {
    placement.store = {.host = launch::loopback,
                       .port = reserved.emplace(launch::Socket::reserve_port()).port()};
  }
  try {
    return guard_against_frozen_store(
        timeout, [&] { return std::make_unique<C10dNetwork>(placement, timeout, device); });
  } catch (const c10::Error& error) {
    throw Error(
        "the ranks could not connect: {}. Check that rank 0 is alive and that no firewall is "
        "between the nodes; GLOO_SOCKET_IFNAME chooses another network interface",
        error.what_without_backtrace());
  }
}

}  // namespace swav::dist
