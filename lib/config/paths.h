#pragma once

#include "base/files.h"
#include "config/node.h"

namespace swav::config {

// The path that a config's `text` stands for, with `~`, `$NAME` and `${NAME}` expanded unless it
// exists as written. `node` is where it was written. Throws InputError for an unset variable.
fs::path expand_path(const std::string& text, const Node& node);

// Marks a config that a run saved. Its paths are expanded already and may no longer exist, so what
// looks like an unset variable is kept as part of the name. Relative ones start from
// `working_directory`.
Node as_saved(Node config, const fs::path& working_directory = {});

}  // namespace swav::config
