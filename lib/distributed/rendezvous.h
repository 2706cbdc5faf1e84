#pragma once

#include <string>
#include <vector>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "config/duration.h"
#include "launch/placement.h"

namespace swav::dist {

struct Rendezvous {
  c10::intrusive_ptr<c10d::Store> store;  // holds no key from an earlier launch of the job
  std::string address;                    // at which the other ranks can reach this one
  std::vector<std::string> processes;     // by rank, for messages
};

// Waits until every rank has arrived exactly once. Otherwise throws an error that names the ranks.
Rendezvous rendezvous(const launch::Placement& placement, const config::Duration& timeout);

}  // namespace swav::dist
