#include "dataset/sources/storage.h"

#include <cerrno>
#include <memory>

#include <sys/stat.h>

#include "base/input_file.h"

namespace swav::dataset::storage {
namespace {

Kind kind_of(const fs::directory_entry& entry) {
  std::error_code error;
  if (entry.is_regular_file(error)) return Kind::file;
  if (entry.is_directory(error)) return Kind::folder;
  return error ? Kind::missing : Kind::other;
}

}  // namespace

Status status_of(const fs::path& path) {
  struct stat found{};
  if (stat(path.c_str(), &found) != 0) return {.error = {errno, std::generic_category()}};
  const Kind other = S_ISDIR(found.st_mode) ? Kind::folder : Kind::other;
  return {S_ISREG(found.st_mode) ? Kind::file : other, static_cast<uint64_t>(found.st_size),
          found.st_mtim.tv_sec * uint64_t{1'000'000'000} + found.st_mtim.tv_nsec};
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

Folder list(const fs::path& folder, bool follows_links) {
  Folder found;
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
  throw InputError("cannot list {}: {}; check the folder and its permissions", folder.string(),
                   error.message());
}

image::FilePart open(const fs::path& file) {
  const auto input = std::make_shared<InputFile>(file);
  return {.read_file = [input](uint64_t at, std::span<char> into) { return input->read(at, into); },
          .size = input->size()};
}

std::string read_start(const fs::path& file, uint64_t count) try {
  return open(file).read(0, count);
} catch (const UnreadableFile&) {
  return {};
}

TextFile::TextFile(fs::path path)
    : path_(std::move(path)), file_(path_, std::ios::binary), decoder_(path_) {
  if (!file_) throw UnreadableFile(path_, std::generic_category().message(errno));
}

std::string TextFile::next() {
  std::string chunk(1 << 20, '\0');
  chunk.resize(file_.read(chunk.data(), std::ssize(chunk)).gcount());
  if (file_.bad()) throw Error("cannot read {}; check its file system", path_.string());
  return decoder_.decode(std::move(chunk), file_.eof());
}

}  // namespace swav::dataset::storage
