#include "dataset/sources/storage.h"

#include <cerrno>
#include <memory>
#include <mutex>

#include <sys/stat.h>

#include "base/hash.h"
#include "base/url.h"
#include "remote/catalogue.h"
#include "remote/reader.h"
#include "storage/input_file.h"

namespace swav::dataset::storage {
namespace {

Kind kind_of(const fs::directory_entry& entry) {
  std::error_code error;
  if (entry.is_regular_file(error)) return Kind::file;
  if (entry.is_directory(error)) return Kind::folder;
  return error ? Kind::missing : Kind::other;
}

// Lets a server's reasons stand where the system's do.
class RemoteErrors : public std::error_category {
 public:
  static std::error_code code_of(const std::string& problem) {
    if (problem.empty()) return {};
    static RemoteErrors all;
    const std::scoped_lock lock(all.mutex_);
    if (std::ranges::count(all.problems_, problem) == 0) all.problems_.push_back(problem);
    return {static_cast<int>(std::ranges::find(all.problems_, problem) - all.problems_.begin()) + 1,
            all};
  }

  const char* name() const noexcept override { return "remote"; }
  std::string message(int code) const override {
    const std::scoped_lock lock(mutex_);
    return problems_.at(code - 1);
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> problems_;
};

remote::Extent fetched_for(const Part& part) {
  return part.is_fetched_alone ? remote::Extent{part.offset, part.size} : remote::Extent();
}

}  // namespace

Status status_of(const fs::path& path) {
  if (is_url(path.native())) {
    const auto [object, is_folder, problem] = remote::look_up(path);
    if (object) return {Kind::file, object->size};
    return is_folder ? Status{Kind::folder} : Status{.error = RemoteErrors::code_of(problem)};
  }
  struct stat found{};
  if (stat(path.c_str(), &found) != 0) return {.error = {errno, std::generic_category()}};
  const Kind other = S_ISDIR(found.st_mode) ? Kind::folder : Kind::other;
  return {S_ISREG(found.st_mode) ? Kind::file : other, static_cast<uint64_t>(found.st_size)};
}

void expect(std::span<const fs::path> paths) { remote::look_up_all(paths); }

fs::path real_path(const fs::path& path) {
  return is_url(path.native()) ? fs::path(remote::url_of(path)) : fs::canonical(path);
}

uint64_t version_of(const std::string& file) {
  if (!is_url(file)) return file_stamp(file);
  const std::optional<remote::Object> object = remote::look_up(file).object;
  return object ? remote::stamp_of(remote::url_of(file), *object) : 0;
}

uint64_t version_of_folder(const fs::path& folder) {
  if (!is_url(folder.native())) {
    struct stat found{};
    stat(folder.c_str(), &found);
    return found.st_mtim.tv_sec * uint64_t{1'000'000'000} + found.st_mtim.tv_nsec;
  }
  Hasher hasher;
  const auto listed = remote::list(folder);
  for (const auto& [name, object] : listed->entries)
    hasher.add(fmt::format("{}/{}/", name, object ? object->version : ""));
  return hasher.value();
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  if (is_url(a.native()) && is_url(b.native())) return real_path(a) == real_path(b);
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

Folder list(const fs::path& folder, bool follows_links) {
  Folder found;
  if (is_url(folder.native())) {
    const auto listed = remote::list(folder);
    for (const auto& [name, object] : listed->entries)
      found.entries.push_back({name, object ? Kind::file : Kind::folder, false});
    found.error = RemoteErrors::code_of(listed->problem);
    return found;
  }
  for (fs::directory_iterator entry(folder, found.error), end; entry != end;
       entry.increment(found.error)) {
    std::error_code vanished;
    const bool is_link = entry->is_symlink(vanished);
    found.entries.push_back({entry->path().filename(),
                             is_link && !follows_links ? Kind::other : kind_of(*entry), is_link});
  }
  return found;
}

void throw_list_error(const fs::path& folder, std::error_code error) {
  throw InputError("cannot list {}: {}{}", folder.string(), error.message(),
                   is_url(folder.native()) ? "" : "; check the folder and its permissions");
}

image::FilePart open(const fs::path& file) { return open(Part{file}); }

image::FilePart open(const Part& part) {
  const auto of = [&](const auto& input) -> image::FilePart {
    return {
        .read_file = [input](uint64_t at, std::span<char> into) { return input->read(at, into); },
        .offset = part.offset,
        .size = part.size == UINT64_MAX ? input->size() : part.size};
  };
  if (!is_url(part.file.native())) return of(std::make_shared<InputFile>(part.file));
  return of(std::make_shared<remote::Reader>(part.file, fetched_for(part)));
}

void prefetch(const Part& part) {
  if (is_url(part.file.native()) && is_file(part.file))
    remote::Reader(part.file, fetched_for(part)).prefetch({part.offset, part.size});
}

std::string read_all(const fs::path& file, uint64_t limit) {
  if (!is_url(file.native())) return read_file(file, limit);
  const image::FilePart whole = open(file);
  if (whole.size > limit) {
    throw InputError("{} is larger than the limit of {} bytes; check that it is the right file",
                     file.string(), limit);
  }
  return whole.read(0, whole.size);
}

std::string read_start(const fs::path& file, uint64_t count) try {
  return open(file).read(0, count);
} catch (const UnreadableFile&) {
  return {};
}

TextFile::TextFile(fs::path path) : path_(std::move(path)), decoder_(path_) {
  if (is_url(path_.native())) {
    remote_ = open(path_);
    return;
  }
  file_.open(path_, std::ios::binary);
  if (!file_) throw UnreadableFile(path_, std::generic_category().message(errno));
}

std::string TextFile::next() {
  std::string chunk(1 << 20, '\0');
  if (remote_) {
    chunk.resize(remote_->read_into(0, chunk));
    remote_->offset += chunk.size();
    remote_->size -= chunk.size();
    return decoder_.decode(std::move(chunk), remote_->size == 0);
  }
  chunk.resize(file_.read(chunk.data(), std::ssize(chunk)).gcount());
  if (file_.bad()) throw Error("cannot read {}; check its file system", path_.string());
  return decoder_.decode(std::move(chunk), file_.eof());
}

}  // namespace swav::dataset::storage
