#pragma once

#include <functional>
#include <string>

#include "distributed/group.h"
#include "state/state.h"

// Moves state between rank 0 and the others, one rank's share at a time, so that no other rank ever
// holds a full sharded tensor. Every rank of the CPU group makes each call.
namespace swav::checkpoint {

// On rank 0, a row-major CPU copy of the full tensor; undefined elsewhere.
at::Tensor collect(const State::Entry& entry, const dist::Group& group);

// Overwrites every rank's tensor with its part of `full`, which only rank 0 needs to have.
void distribute(const at::Tensor& full, const State::Entry& entry, const dist::Group& group);

// Runs `produce` on rank 0. Every rank gets its result, or its InputError.
std::string from_first_rank(const dist::Group& group, const std::function<std::string()>& produce);

}  // namespace swav::checkpoint
