#pragma once

#include <memory>
#include <string>

#include <c10/core/Device.h>

#include "config/duration.h"
#include "distributed/group.h"
#include "distributed/watchdog.h"
#include "launch/placement.h"

namespace swav::dist {

// Sets those of NCCL's environment variables that the user has not.
void set_nccl_defaults(const launch::Placement& placement);

// The c10d side of a World of several ranks: its store, its channels and its watchdog. All ranks
// destroy it together.
class Network {
 public:
  static std::unique_ptr<Network> join(launch::Placement placement, const config::Duration& timeout,
                                       at::Device device);
  virtual ~Network() = default;

  virtual Watchdog& watchdog() = 0;
  virtual const Channel& host() = 0;

  // The channel called `name` among `count` consecutive ranks on the device. It connects at the
  // first call, which all ranks make together.
  virtual const Channel& on_device(const std::string& name, int count) = 0;

  // What tells this rank's GPU from every other; empty for the CPU.
  virtual std::string gpu() const = 0;
};

}  // namespace swav::dist
