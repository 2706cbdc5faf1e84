#include "base/files.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <system_error>

#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "base/url.h"

namespace swav {
namespace {

std::string errno_text(int code) { return std::generic_category().message(code); }

std::string_view write_remedy(int code) {
  switch (code) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return "free some space or raise the quota, then run the same command again";
    case EROFS:
    case EACCES:
    case EPERM:
      return "make the folder writable or choose another";
    default:
      return "check the path and its file system";
  }
}

// Makes a rename durable. Some network file systems refuse this, and are durable without it.
void flush_folder(const fs::path& folder) {
  const FileDescriptor descriptor(
      open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC));
  if (descriptor >= 0) fsync(descriptor);
}

// Removes what killed writers of `path` left. A live writer has locked its file.
void remove_abandoned(const fs::path& path, const fs::path& own) {
  static std::mutex mutex;
  static std::map<fs::path, std::vector<fs::path>> partials;  // Each folder is listed once.
  const std::scoped_lock lock(mutex);
  const fs::path folder = fs::absolute(path).parent_path();
  const auto [listed, is_new] = partials.try_emplace(folder);
  if (std::error_code unlisted; is_new) {
    for (const fs::path& file : fs::directory_iterator(folder, unlisted)) {
      if (file.extension() == AtomicFile::suffix) listed->second.push_back(file);
    }
  }
  for (const fs::path& file : listed->second) {
    const bool has_pid = parse_int(file.stem().extension().string().erase(0, 1)).has_value();
    if (!has_pid || file.stem().stem() != path.filename() || file.filename() == own) continue;
    const FileDescriptor descriptor(open(file.c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC));
    if (descriptor < 0) continue;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) unlink(file.c_str());
  }
}

}  // namespace

std::string read_file(const fs::path& path, uint64_t limit) {
  const auto unreadable = [&] {
    return InputError("cannot read {}: {}; check the path and its permissions", path.string(),
                      errno_text(errno));
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw unreadable();
  std::string bytes;
  std::error_code unknown;  // Pipes have no size.
  if (const auto size = fs::file_size(path, unknown); !unknown && size <= limit)
    bytes.reserve(size);
  std::array<char, 1 << 16> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    if (bytes.size() + count > limit) {
      throw InputError("{} is larger than the limit of {} bytes; check that it is the right file",
                       path.string(), limit);
    }
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get())) throw unreadable();
  return bytes;
}

fs::path expand_home(std::string_view path) {
  if (std::error_code absent; !path.starts_with('~') || fs::exists(path, absent)) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string user(path.substr(1, slash - 1));
  const char* home = user.empty() ? std::getenv("HOME") : nullptr;
  if (!home) {
    const passwd* entry = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
    if (!entry) return path;
    home = entry->pw_dir;
  }
  return home + std::string(path.substr(slash));
}

uint64_t file_stamp(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  const std::string_view name = path;
  const auto numbers = std::to_array<uint64_t>(
      {hash(name.substr(name.rfind('/') + 1)), status.st_ino, static_cast<uint64_t>(status.st_size),
       static_cast<uint64_t>(status.st_mtim.tv_sec), static_cast<uint64_t>(status.st_mtim.tv_nsec),
       static_cast<uint64_t>(status.st_ctim.tv_sec),
       static_cast<uint64_t>(status.st_ctim.tv_nsec)});
  return hash({reinterpret_cast<const char*>(numbers.data()), sizeof numbers});
}

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0)
      open("/dev/null", O_RDONLY);  // It takes the lowest free number.
  }
}

void throw_write_error(const fs::path& path, int code) {
  throw Error("cannot write {}: {}; {}", path.string(), errno_text(code), write_remedy(code));
}

void require_local_output(const fs::path& path) {
  if (is_url(path.native()))
    throw InputError(
        "cannot write to {}, since URLs are only read; choose a local output, and upload it",
        absolute_path(path).string());
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (!folder.empty()) fs::create_directories(folder, error);
  if (error) throw_write_error(folder, error.value());
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

void write_all(int descriptor, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_write_error(path, errno);
    if (count > 0) bytes.remove_prefix(count);
  }
}

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      partial_(fmt::format("{}.{}{}", path_.string(), getpid(), suffix)),
      descriptor_(open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw_write_error(path_, errno);
  flock(descriptor_, LOCK_EX | LOCK_NB);
  remove_abandoned(path_, partial_.filename());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view bytes) { write_all(descriptor_, bytes, path_); }

void AtomicFile::rewind() {
  if (lseek(descriptor_, 0, SEEK_SET) < 0) throw_write_error(path_, errno);
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0 ||
      std::rename(partial_.c_str(), path_.c_str()) != 0) {
    throw_write_error(path_, errno);
  }
  flush_folder(path_.parent_path());
}

void write_atomically(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace swav
