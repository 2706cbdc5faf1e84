#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace swav::dataset {

// Whether a path has braces or wildcards.
bool is_pattern(const fs::path& path);

// Spells out `{train,val}` and `{000..127}`, as a shell does. Throws InputError past 64 MiB.
std::vector<std::string> expand_braces(const std::string& pattern);

struct Matches {
  fs::path base;                   // the pattern's leading folders, which exist as written
  std::vector<std::string> names;  // below it, each once: in the braces' order, then by name
};

// What braces, `*`, `?`, `[a-z]` and `**` match. Throws InputError if that is nothing, or if braces
// name a file that is missing.
Matches match_pattern(const fs::path& pattern);

}  // namespace swav::dataset
