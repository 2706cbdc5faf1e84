#pragma once

#include <fstream>
#include <system_error>

#include "base/files.h"
#include "base/unicode.h"
#include "image/raster.h"

// The byte source. The rest of this module reads a user's data only through these.
namespace swav::dataset::storage {

enum class Kind { missing, file, folder, other };  // The others are pipes, devices and the like.

struct Status {
  Kind kind = Kind::missing;
  uint64_t size = UINT64_MAX;
  uint64_t modified = 0;  // nanoseconds
  std::error_code error;  // why it is missing
};

// These follow links.
Status status_of(const fs::path& path);
inline bool exists(const fs::path& path) { return status_of(path).kind != Kind::missing; }
inline bool is_file(const fs::path& path) { return status_of(path).kind == Kind::file; }
inline bool is_folder(const fs::path& path) { return status_of(path).kind == Kind::folder; }
inline fs::path real_path(const fs::path& path) { return fs::canonical(path); }
inline uint64_t version_of(const std::string& file) { return file_stamp(file); }
bool is_same_file(const fs::path& a, const fs::path& b);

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

// Opening and reading throw as InputFile does.
image::FilePart open(const fs::path& file);

// The first bytes, by default enough to tell what a file is. Empty if it is missing or forbidden.
std::string read_start(const fs::path& file, uint64_t count = 512);

// All of a file, and the same as UTF-8 text. They throw InputError if it is over `limit`.
inline std::string read_all(const fs::path& file, uint64_t limit = UINT64_MAX) {
  return read_file(file, limit);
}
inline std::string read_text(const fs::path& file, uint64_t limit) {
  return decode_text(read_all(file, limit), file.native());
}

// A text file or a pipe of any size as UTF-8, a chunk at a time.
class TextFile {
 public:
  explicit TextFile(fs::path path);

  const fs::path& path() const { return path_; }
  bool has_more() const { return file_.good(); }
  std::string next();  // may be empty before the end

 private:
  fs::path path_;
  std::ifstream file_;
  TextDecoder decoder_;
};

}  // namespace swav::dataset::storage
