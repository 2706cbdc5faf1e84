#include <future>
#include <iostream>

#include <c10/util/ScopeExit.h>
#include <pthread.h>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "distributed/backends.h"
#include "launch/placement.h"

namespace swav::dist {
namespace {

using Gloo = c10d::ProcessGroupGloo;

// Options with a network device, which starts a thread. That thread spins on a lock if it preempts
// the holder, for milliseconds when they share a core; so it inherits a policy that never preempts.
c10::intrusive_ptr<Gloo::Options> open_device(std::chrono::milliseconds timeout,
                                              const std::string& address) {
  const auto open = [&] {
    const sched_param priority{};
    pthread_setschedparam(pthread_self(), SCHED_BATCH, &priority);
    if (launch::process_environment("GLOO_SOCKET_IFNAME"))
      return Gloo::Options::create_default(timeout);
    auto options = Gloo::Options::create(timeout);
    options->devices.push_back(Gloo::createDeviceForHostname(address));
    return options;
  };
  return std::async(std::launch::async, open).get();
}

}  // namespace

BackendPointer connect_gloo(const gpu::GroupPlan& plan, const std::string& address) {
  const auto options = open_device(plan.timeout, address);
  options->threads = 1;

  // Gloo announces every connection on standard output, which is for results.
  std::streambuf* const output = std::cout.rdbuf(nullptr);
  const auto unmute = c10::make_scope_exit([&] { std::cout.rdbuf(output); });
  BackendPointer backend = c10::make_intrusive<Gloo>(plan.store, plan.rank, plan.size, options);
  backend->setTimeout(gloo_timeout);
  return backend;
}

}  // namespace swav::dist
