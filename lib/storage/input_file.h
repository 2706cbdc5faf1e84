#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"
#include "base/files.h"

namespace swav {

// A file that is missing, forbidden or no file at all.
class UnreadableFile : public InputError {
 public:
  UnreadableFile(const fs::path& path, std::string cause);

  const std::string& cause() const { return cause_; }

 private:
  std::string cause_;
};

// A regular file, read by position. It stays readable if its name is removed. A fault of the file
// throws UnreadableFile. A fault of the machine throws Error, so that a transient one never makes
// an image count as broken or a checkpoint as damaged.
class InputFile {
 public:
  explicit InputFile(fs::path path);

  const fs::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  // Returns how much of `into` it filled: less than all only at the end of the file.
  uint64_t read(uint64_t offset, std::span<char> into) const;

  // Replaces `bytes` with up to `count` bytes, likewise.
  void read(uint64_t offset, uint64_t count, std::string& bytes) const;

 private:
  [[noreturn]] void fail(int code) const;

  fs::path path_;
  FileDescriptor descriptor_;
  uint64_t size_ = 0;
};

}  // namespace swav
