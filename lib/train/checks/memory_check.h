#pragma once

#include <functional>

#include "device/hardware.h"
#include "distributed/world.h"
#include "train/job.h"

namespace swav::train {

// Runs `work`, which trains the job. All ranks call it. It throws InputError first if the job
// plainly cannot fit, and turns running out of memory into an Error that names a micro-batch which
// fits.
void run_within_memory(const Job& job, const dist::World& world, const device::Hardware& hardware,
                       const std::function<void()>& work);

}  // namespace swav::train
