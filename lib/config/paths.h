#pragma once

#include "base/files.h"
#include "config/node.h"

namespace swav::config {

// The path that a config's `text` stands for, with `~`, `$NAME` and `${NAME}` expanded unless it
// exists as written. `node` is where it was written. Throws InputError for an unset variable.
fs::path expand_path(const std::string& text, const Node& node);

// For a config that a run saved, whose paths were expanded then and may have gone since: an unset
// variable in them is part of a name.
Node as_saved(Node config);

}  // namespace swav::config
