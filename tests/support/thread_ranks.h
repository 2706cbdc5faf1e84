#pragma once

#include <functional>
#include <vector>

#include "distributed/group.h"

namespace swav::test {

// Runs `work` on a thread for each rank, and returns how many collectives each made. `work` may not
// assert; what it throws comes out here.
std::vector<int> on_thread_ranks(int ranks, const std::function<void(const dist::Group&)>& work);

}  // namespace swav::test
