#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "config/section.h"

namespace swav::loader {

// The `data` section.
struct DataOptions {
  std::optional<std::filesystem::path> path;  // required: read() rejects a config without it
  config::Auto<int> workers;                  // the trainer resolves `auto`
  double cache_gb = 1;
  double max_broken = 0.05;  // a share of the images

  int64_t cache_bytes() const { return static_cast<int64_t>(cache_gb * 1e9); }
};

void read(config::Section section, DataOptions& options);

}  // namespace swav::loader
