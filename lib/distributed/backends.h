#pragma once

#include <chrono>
#include <string>

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "gpu/gpu.h"

namespace swav::dist {

using BackendPointer = c10::intrusive_ptr<c10d::Backend>;

// The watchdog tells slow ranks from stalled ones, so Gloo waits as many milliseconds as 32 bits
// hold.
constexpr std::chrono::days gloo_patience(24);

// Listens on `address` unless GLOO_SOCKET_IFNAME is set. Only connecting is subject to the timeout.
BackendPointer connect_gloo(const gpu::GroupPlan& plan, const std::string& address);

}  // namespace swav::dist
