#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace swav {

namespace fs = std::filesystem;

// Reads a file that the user named. Throws InputError if it is unreadable or over `limit`.
std::string read_file(const fs::path& path, uint64_t limit = UINT64_MAX);

// Replaces a leading `~` or `~user` as a shell would, unless the path exists as it is.
fs::path expand_home(std::string_view path);

// A number that changes with the file's contents, as far as the file system tells. 0 if it is gone.
uint64_t file_stamp(const std::string& path);

// Keeps the number of a closed standard stream from going to the next file that is opened, which
// would then get that stream's messages. Writing to the stream still fails.
void reserve_standard_streams();

// Throws the Error for a write to `path` that failed with the errno `code`, with its remedy.
[[noreturn]] void throw_write_error(const fs::path& path, int code);

// Throws InputError for a URL.
void require_local_output(const fs::path& path);

// Creates `folder` and its parents.
void make_folder(const fs::path& folder);

// Owns an open file or socket. It is negative if opening failed.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(other.release()) {}
  ~FileDescriptor();

  operator int() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

// Writes all of `bytes` to the open descriptor of `path`.
void write_all(int descriptor, std::string_view bytes, const fs::path& path);

// A file that appears complete or not at all, even after a power cut. Until commit() its name ends
// in `suffix`. The destructor removes that partial file, or else the path's next writer does.
class AtomicFile {
 public:
  static constexpr std::string_view suffix = ".partial";

  explicit AtomicFile(fs::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void rewind();  // so that the next write replaces the start
  void commit();

 private:
  fs::path path_;
  fs::path partial_;
  int descriptor_;
};

void write_atomically(const fs::path& path, std::string_view bytes);

}  // namespace swav
