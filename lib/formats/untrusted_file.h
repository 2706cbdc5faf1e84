#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "storage/input_file.h"

namespace swav::formats {

// A file whose contents say where to read: reading past its end is an InputError.
class UntrustedFile {
 public:
  explicit UntrustedFile(fs::path path) : file_(std::move(path)) {}

  const fs::path& path() const { return file_.path(); }
  uint64_t size() const { return file_.size(); }

  // Throws unless the file has `count` bytes at `offset`.
  void require(uint64_t offset, uint64_t count) const;

  void read(uint64_t offset, std::span<char> into) const;
  std::string read(uint64_t offset, uint64_t count) const;

  // Runs a parser, whose errors give only a cause, and adds the place and the remedy to them.
  template <typename Parse>
  auto explain(Parse parse) const {
    try {
      return parse();
    } catch (const InputError& error) {
      throw InputError("cannot read {}: {}; check that it is the right file, and complete",
                       path().string(), error.what());
    }
  }

 private:
  InputFile file_;
};

// Decodes up to 8 bytes.
uint64_t little_endian(std::string_view bytes);

}  // namespace swav::formats
