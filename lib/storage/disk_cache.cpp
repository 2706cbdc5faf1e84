#include "storage/disk_cache.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"

namespace swav {
namespace {

constexpr std::string_view entry_extension = ".swav-cached";
constexpr double usual_gigabytes = 20;
constexpr double least_gigabytes = 0.004;
constexpr double kept_when_full = 0.9;  // of the limit

// The lock file starts with the entries' total size, which this key guards.
constexpr uint64_t key_of_total = 0;

// An entry starts with its length, which is written last.
using Length = uint64_t;

bool read_at(int file, void* into, uint64_t count, uint64_t offset) {
  return std::cmp_equal(pread(file, into, count, static_cast<off_t>(offset)), count);
}

bool write_at(int file, const void* from, uint64_t count, uint64_t offset) {
  return std::cmp_equal(pwrite(file, from, count, static_cast<off_t>(offset)), count);
}

uint64_t limit_from_environment() {
  const char* text = std::getenv("SWAV_DATA_CACHE_GB");
  if (!text || !*text) return static_cast<uint64_t>(usual_gigabytes * 1e9);
  char* end = nullptr;
  const double gigabytes = std::strtod(text, &end);
  if (*end || std::isnan(gigabytes) || gigabytes < least_gigabytes || gigabytes > 1e9) {
    throw InputError("SWAV_DATA_CACHE_GB must be a number from {}, got {} ({} is the default)",
                     least_gigabytes, text, usual_gigabytes);
  }
  return static_cast<uint64_t>(gigabytes * 1e9);
}

}  // namespace

fs::path cache_folder_for(const char* variable, std::string_view name) {
  const auto given = [](const char* key, const fs::path& otherwise) {
    const char* value = std::getenv(key);
    return value && *value ? fs::path(value) : otherwise;
  };
  return given(variable, given("XDG_CACHE_HOME", expand_home("~/.cache")) / "swav-train" / name);
}

DiskCache::DiskCache(fs::path folder, uint64_t limit) : folder_(std::move(folder)), limit_(limit) {
  std::error_code unwritable;
  fs::create_directories(folder_, unwritable);
}

// It is never destroyed, since threads may still fetch as the program ends.
const DiskCache& DiskCache::of_data() {
  static const auto* const cache =
      new DiskCache(cache_folder_for("SWAV_DATA_CACHE", "data"), limit_from_environment());
  return *cache;
}

fs::path DiskCache::path_of(uint64_t key) const {
  return folder_ / fmt::format("{:016x}{}", key, entry_extension);
}

std::optional<std::string> DiskCache::read(uint64_t key, uint64_t offset, uint64_t count) const {
  const FileDescriptor file(open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  Length length = 0;
  if (file < 0 || fstat(file, &status) != 0 || !read_at(file, &length, sizeof(length), 0) ||
      std::cmp_not_equal(status.st_size, sizeof(length) + length) || offset > length)
    return std::nullopt;
  std::string bytes(std::min(count, length - offset), '\0');
  if (!read_at(file, bytes.data(), bytes.size(), sizeof(length) + offset)) return std::nullopt;
  futimens(file, nullptr);
  return bytes;
}

void DiskCache::write(uint64_t key, std::string_view bytes) const {
  const Length length = bytes.size();
  const uint64_t size = sizeof(length) + length;
  if (size > limit_ / 2) return;
  const fs::path path = path_of(key);
  // It has its full size before the total is unlocked, so that any count of the files is true.
  const auto reserve = [&] {
    const FileDescriptor totals = lock(key_of_total);
    uint64_t total = 0;
    if (!read_at(totals, &total, sizeof(total), 0) || total + size > limit_)
      total = shrink_to(static_cast<uint64_t>(kept_when_full * limit_) - size);
    total += size;
    if (!write_at(totals, &total, sizeof(total), 0)) return FileDescriptor(-1);
    unlink(path.c_str());
    FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file >= 0 && ftruncate(file, static_cast<off_t>(size)) != 0) return FileDescriptor(-1);
    return file;
  };
  const FileDescriptor file = reserve();
  if (write_at(file, bytes.data(), length, sizeof(length)) &&
      write_at(file, &length, sizeof(length), 0))
    return;
  unlink(path.c_str());
  static std::once_flag once;
  std::call_once(once, [&] {
    log::write(log::Level::rank_warning,
               fmt::format("cannot write to the cache in {}, which makes reading much slower; free "
                           "some space, or set SWAV_DATA_CACHE to another folder",
                           folder_.string()));
  });
}

// Returns the size of what is left.
uint64_t DiskCache::shrink_to(uint64_t bytes) const {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> entries;
  uint64_t total = 0;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, gone)) {
    const uint64_t size = entry.file_size(gone);
    if (gone || entry.path().extension() != entry_extension) continue;
    entries.emplace_back(entry.last_write_time(gone), size, entry.path());
    total += size;
  }
  std::ranges::sort(entries);
  for (const auto& [used, size, path] : entries) {
    if (total <= bytes) break;
    fs::remove(path, gone);
    total -= size;
  }
  return total;
}

// On a file system without locks, work is at worst done twice.
FileDescriptor DiskCache::lock(uint64_t key) const {
  FileDescriptor file(
      open((folder_ / "swav-cache.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  struct flock place{
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(key >> 2), .l_len = 1};
  while (fcntl(file, F_OFD_SETLKW, &place) != 0 && errno == EINTR) {
  }
  return file;
}

}  // namespace swav
