#pragma once

#include <functional>

#include "train/job.h"

namespace swav::train {

// Linux kills a process that outgrows its memory without a word, so a step on the CPU that cannot
// fit is refused beforehand, with a size to try.
void check_memory(const Job& job, const device::Hardware& hardware,
                  const model::Backbone& backbone);

// Runs `work`, and turns running out of memory into an Error with a size to try.
void explain_out_of_memory(const Job& job, const std::function<void()>& work);

}  // namespace swav::train
