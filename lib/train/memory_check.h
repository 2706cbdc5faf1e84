#pragma once

#include <functional>

#include "train/job.h"

namespace swav::train {

// Throws InputError, before anything is allocated, if the job cannot fit: its weights with what
// trains them on any device, or its activations on a CPU.
void check_memory(const Job& job, const dist::World& world, const device::Hardware& hardware);

// Runs `work`, and turns running out of memory into an Error with a size to try.
void explain_out_of_memory(const Job& job, const std::function<void()>& work);

}  // namespace swav::train
