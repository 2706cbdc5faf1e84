#pragma once

#include <map>
#include <memory>
#include <span>

#include "base/files.h"
#include "remote/listing.h"

// What there is at s3:// and web URLs. Each is asked for once, so a process sees every object in
// one version. Any thread may call these, and they throw as fetch() does.
namespace swav::remote {

// As a URL with no `.`, `..` or slash at its end, like the path that it stands for.
std::string url_of(const fs::path& path);

struct Found {
  std::optional<Object> object;
  bool is_folder = false;  // a prefix in a bucket, or a web URL that was given with a last slash
  std::string problem;     // why it is neither
};

Found look_up(const fs::path& path);

// The same for many, at once and for later. Paths that are no URLs are passed over.
void look_up_all(std::span<const fs::path> paths);

struct Folder {
  std::map<std::string, std::optional<Object>> entries;  // by name; a folder has no object
  std::string problem;                                   // why it cannot be listed, if it cannot
};

// A web server lists nothing.
std::shared_ptr<const Folder> list(const fs::path& folder);

}  // namespace swav::remote
