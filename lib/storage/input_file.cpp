#include "storage/input_file.h"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace swav {

UnreadableFile::UnreadableFile(const fs::path& path, std::string cause)
    : InputError("cannot read {}: {}; check the path and its permissions", path.string(), cause),
      cause_(std::move(cause)) {}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) fail(errno);
  if (!S_ISREG(status.st_mode)) throw UnreadableFile(path_, "a folder or a device, not a file");
  size_ = status.st_size;
}

uint64_t InputFile::read(uint64_t offset, std::span<char> into) const {
  uint64_t filled = 0;
  while (filled < into.size()) {
    const ssize_t got = pread(descriptor_, &into[filled], into.size() - filled,
                              static_cast<off_t>(offset + filled));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail(errno);
    if (got > 0) filled += got;
  }
  return filled;
}

void InputFile::read(uint64_t offset, uint64_t count, std::string& bytes) const {
  bytes.resize(count);
  bytes.resize(read(offset, bytes));
}

void InputFile::fail(int code) const {
  const std::string cause = std::generic_category().message(code);
  for (const int lasting : {ENOENT, EACCES, EPERM, ELOOP, ENOTDIR, ENAMETOOLONG, ENXIO}) {
    if (code == lasting) throw UnreadableFile(path_, cause);
  }
  throw Error("cannot read {}: {}; check its file system, then run the same command again",
              path_.string(), cause);
}

}  // namespace swav
