#pragma once

#include <fstream>
#include <system_error>

#include "base/files.h"
#include "base/unicode.h"
#include "image/raster.h"

// The byte source, for local paths and URLs. The rest of this module reads a user's data only
// through these.
namespace swav::dataset::storage {

enum class Kind { missing, file, folder, other };  // The others are pipes, devices and the like.

struct Status {
  Kind kind = Kind::missing;
  uint64_t size = UINT64_MAX;
  std::error_code error;  // why it is missing
};

// These follow links.
Status status_of(const fs::path& path);
inline bool exists(const fs::path& path) { return status_of(path).kind != Kind::missing; }
inline bool is_file(const fs::path& path) { return status_of(path).kind == Kind::file; }
inline bool is_folder(const fs::path& path) { return status_of(path).kind == Kind::folder; }
fs::path real_path(const fs::path& path);
uint64_t version_of(const std::string& file);        // as file_stamp()
uint64_t version_of_folder(const fs::path& folder);  // It changes with the folder's entries.
bool is_same_file(const fs::path& a, const fs::path& b);

// Asks at once for the status of those that are remote, so that later calls need not wait.
void expect(std::span<const fs::path> paths);

struct Entry {
  std::string name;
  Kind kind;  // of a link's target, or `other` if links are not followed
  bool is_link;
};

struct Folder {
  std::vector<Entry> entries;  // in no order
  std::error_code error;       // if they are not all
};

// Following a link costs a call to the system, which other entries do not.
Folder list(const fs::path& folder, bool follows_links = true);
[[noreturn]] void throw_list_error(const fs::path& folder, std::error_code error);

// Opening and reading throw as InputFile does, or for a URL as remote::Reader does.
image::FilePart open(const fs::path& file);

// Some bytes of a file. Of a remote one, they are fetched alone, or else with those around them.
struct Part {
  fs::path file;
  uint64_t offset = 0;
  uint64_t size = UINT64_MAX;
  bool is_fetched_alone = false;
};

image::FilePart open(const Part& part);

// Starts to fetch it, if it is remote.
void prefetch(const Part& part);

// The first bytes, by default enough to tell what a file is. Empty if it is missing or forbidden.
std::string read_start(const fs::path& file, uint64_t count = 512);

// All of a file, and the same as UTF-8 text. They throw InputError if it is over `limit`.
std::string read_all(const fs::path& file, uint64_t limit = UINT64_MAX);
inline std::string read_text(const fs::path& file, uint64_t limit) {
  return decode_text(read_all(file, limit), file.native());
}

// A text file or a pipe of any size as UTF-8, a chunk at a time.
class TextFile {
 public:
  explicit TextFile(fs::path path);

  const fs::path& path() const { return path_; }
  bool has_more() const { return remote_ ? remote_->size > 0 : file_.good(); }
  std::string next();  // may be empty before the end

 private:
  fs::path path_;
  std::ifstream file_;
  std::optional<image::FilePart> remote_;  // in its place: what is left to read
  TextDecoder decoder_;
};

}  // namespace swav::dataset::storage
