#pragma once

#include <functional>

#include "train/job.h"
#include "train/learner.h"

namespace swav::train {

// Warns, before the first step, of settings that can never take effect or that suit the data badly.
void give_advice(const Job& job, const Objective& objective);

// Throws InputError, before anything is allocated, if the job cannot fit: its weights with what
// trains them on any device, or its activations on a CPU.
void check_memory(const Job& job, const dist::World& world, const device::Hardware& hardware);

// Runs `work`, and turns running out of memory into an Error with a size to try.
void explain_out_of_memory(const Job& job, const std::function<void()>& work);

}  // namespace swav::train
