#pragma once

#include <cstdint>
#include <optional>

#include "base/files.h"
#include "device/hardware.h"

namespace swav::report {

struct Request {
  fs::path run;
  std::optional<fs::path> images;  // to show; by default the run's own
  std::optional<int64_t> sample;   // how many of them; by default as many as take a few seconds
};

// Writes RUN/report.html, by this process alone, and returns its path. The run may be in progress.
// If it has no checkpoint yet, or its images are out of reach, the page says so in their place.
fs::path write_report(const Request& request, const device::Hardware& hardware);

// The same for a run that has just finished, unless its page is current. It throws nothing, and a
// stop signal abandons it.
void write_final_report(const fs::path& run, const device::Options& options, c10::Device device,
                        int cpus);

}  // namespace swav::report
