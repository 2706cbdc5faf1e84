#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "base/files.h"

// The record, in an output folder, of the files that the program wrote there.
namespace swav {

constexpr std::string_view manifest_name = ".swav-outputs";
constexpr std::string_view backup_folder = "swav-earlier";

struct ManifestEntry {
  uint64_t digest = 0;      // as it was written
  bool is_pending = false;  // A command began to rewrite it, and may have been killed.
};

using Manifest = std::map<std::string, ManifestEntry>;  // by the path from its folder

// Empty if there is none. Damaged lines are skipped, so their files count as someone else's.
Manifest read_manifest(const fs::path& folder);

// Other processes wait meanwhile. A manifest that ends up empty is removed.
void change_manifest(const fs::path& folder, const std::function<void(Manifest&)>& change);

// A hash of a file's contents, or of where a link leads.
uint64_t digest_of(const fs::path& file);

}  // namespace swav
