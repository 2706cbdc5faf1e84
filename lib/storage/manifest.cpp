#include "storage/manifest.h"

#include <fstream>
#include <sstream>

#include <fcntl.h>
#include <sys/file.h>

#include "base/hash.h"
#include "base/text.h"

namespace swav {

Manifest read_manifest(const fs::path& folder) {
  Manifest manifest;
  std::ifstream file(folder / manifest_name);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    ManifestEntry entry;
    if (std::string name; words >> std::hex >> entry.digest >> entry.is_pending >> name)
      manifest[percent_decode(name)] = entry;
  }
  return manifest;
}

void change_manifest(const fs::path& folder, const std::function<void(Manifest&)>& change) {
  // Some file systems have no locks. Two writers may then lose an entry, which loses no file.
  const FileDescriptor descriptor(open(folder.c_str(), O_RDONLY | O_CLOEXEC));
  flock(descriptor, LOCK_EX);
  Manifest manifest = read_manifest(folder);
  change(manifest);
  std::string text =
      "# What swav-train wrote here. It replaces only these files, while unchanged.\n";
  for (const auto& [name, entry] : manifest) {
    text += fmt::format("{:016x} {:d} {}\n", entry.digest, entry.is_pending,
                        percent_encode(name, " \t\n\v\f\r"));
  }
  if (std::error_code absent; manifest.empty()) {
    fs::remove(folder / manifest_name, absent);
  } else {
    write_atomically(folder / manifest_name, text);
  }
}

uint64_t digest_of(const fs::path& file) {
  if (fs::is_symlink(file)) return hash(fs::read_symlink(file).native());
  std::ifstream in(file, std::ios::binary);
  Hasher hasher;
  std::string block(1 << 16, '\0');
  while (const auto count = in.read(block.data(), std::ssize(block)).gcount())
    hasher.add(std::string_view(block).substr(0, count));
  return hasher.value();
}

}  // namespace swav
