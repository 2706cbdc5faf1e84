#include <algorithm>
#include <set>

#include "base/input_file.h"
#include "base/text.h"
#include "dataset/census.h"
#include "dataset/listing.h"
#include "image/format.h"
#include "image/image.h"

namespace swav::dataset {
namespace {

bool contains(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

// Lists a folder's files by name, then its subfolders by name. Links are followed, but no folder is
// listed twice, and under its real name if that is in the tree.
class Walk {
 public:
  explicit Walk(const fs::path& root) : real_root_(fs::canonical(root)) { listing_.base = root; }

  Listing finish() && {
    visit("", real_root_);
    listing_.notes = census_.notes();
    note(locked_, "that cannot be opened");
    note(repeats_, "that a link repeats");
    return std::move(listing_);
  }

 private:
  // `prefix` is empty or ends in a slash.
  void visit(const std::string& prefix, const fs::path& real) {
    listing_.folders.push_back(Stamp::of(listing_.base, prefix));
    std::vector<std::string> files;
    std::vector<std::pair<std::string, bool>> folders;  // with whether it is a link
    std::error_code error;
    for (fs::directory_iterator entry(real, error), end; entry != end; entry.increment(error)) {
      // Only links cost a stat. One that leads nowhere counts as a file, to be reported as broken.
      std::error_code dangling;
      std::string name = entry->path().filename();
      const bool is_folder = entry->is_directory(dangling);
      if (is_litter(name, is_folder)) continue;
      if (is_folder) {
        folders.emplace_back(std::move(name), entry->is_symlink(dangling));
      } else if (dangling || entry->is_regular_file(dangling)) {
        files.push_back(std::move(name));
      }
    }
    if (error && (prefix.empty() || error != std::errc::permission_denied)) {
      throw InputError("cannot list {}: {}; check the folder and its permissions",
                       (listing_.base / prefix).string(), error.message());
    }
    if (error) locked_.add(prefix);

    std::ranges::sort(files);
    for (const std::string& file : files) add_file(prefix + file);
    std::ranges::sort(folders);
    for (const auto& [name, is_link] : folders) {
      const fs::path target = is_link ? fs::canonical(real / name) : real / name;
      if ((is_link && is_reached_without_links(target)) || !visited_.insert(target).second) {
        repeats_.add(prefix + name);
      } else {
        visit(prefix + name + '/', target);
      }
    }
  }

  bool is_reached_without_links(const fs::path& target) const {
    if (contains(target, real_root_)) return true;
    return contains(real_root_, target) &&
           std::ranges::none_of(target.lexically_relative(real_root_), [](const fs::path& part) {
             return is_litter(part.native(), true);
           });
  }

  void add_file(const std::string& name) {
    const auto first_bytes = [&] {
      std::string bytes;
      try {
        InputFile(listing_.base / name).read(0, image::signature_bytes, bytes);
      } catch (const UnreadableFile&) {
        bytes.clear();
      }
      return bytes;
    };
    if (census_.admit(name, first_bytes)) listing_.names.append(name);
  }

  void note(const Examples& folders, std::string_view why) {
    if (folders.count() == 0) return;
    listing_.notes.push_back(fmt::format("left out {} {}: {}", count_of(folders.count(), "folder"),
                                         why, folders.text()));
  }

  fs::path real_root_;
  Listing listing_;
  Census census_;
  std::set<std::string> visited_;
  Examples locked_;
  Examples repeats_;
};

}  // namespace

Listing list_folder(const fs::path& folder) { return Walk(folder).finish(); }

}  // namespace swav::dataset
