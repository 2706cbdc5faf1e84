#include "dataset/sources/folder.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/manifest.h"
#include "base/text.h"
#include "dataset/sources/shards.h"
#include "dataset/sources/tar.h"
#include "image/format.h"
#include "image/image.h"

namespace swav::dataset {
namespace {

constexpr std::string_view sidecars = " txt json jsonl xml csv tsv xmp aae md yaml yml cls ";

bool contains(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

// Lists a folder's files by name, then its subfolders by name. Links are followed, but no folder is
// listed twice, and under its real name if that is in the tree.
class Walk {
 public:
  explicit Walk(const fs::path& root, bool takes_arrays = false)
      : real_root_(fs::canonical(root)), census_(takes_arrays) {
    listing_.base = root;
  }

  Contents whole() && {
    visit("", real_root_);
    return has_only_arrays() ? Walk(listing_.base, true).whole() : finish();
  }

  Contents only(const std::vector<std::string>& names) && {
    for (const std::string& name : names) {
      if (std::error_code unknown; !fs::is_directory(listing_.base / name, unknown)) {
        add_file(name, /*may_be_output=*/names.size() > 1);
      } else if (const fs::path real = fs::canonical(listing_.base / name);
                 visited_.insert(real).second) {
        visit(name.empty() ? name : name + '/', real);
      } else {
        repeats_.add(name);
      }
    }
    listing_.folders.clear();  // They do not tell whether other entries would now be given.
    return has_only_arrays() ? Walk(listing_.base, true).only(names) : finish();
  }

 private:
  bool has_only_arrays() const {
    return listing_.names.size() == 0 && census_.tars().empty() && census_.has_left_out_arrays();
  }

  Contents finish() {
    listing_.notes = census_.notes();
    if (outputs_.count() > 0)
      listing_.notes.push_back("left out what swav-train has written: " + outputs_.text());
    note(locked_, "that cannot be opened");
    note(repeats_, "that a link repeats");
    return {std::move(listing_), census_.tars()};
  }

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
    std::erase_if(folders, [&](const auto& folder) {
      return is_part_of_pack(folder.first) || holds_predictions(real, prefix, folder.first);
    });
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

  // As `predict` wrote them before there were manifests.
  bool holds_predictions(const fs::path& parent, const std::string& prefix,
                         const std::string& name) {
    std::error_code absent;
    if ((name != "masks" && name != "overlays") || fs::exists(parent / manifest_name, absent) ||
        !fs::exists(parent / "predictions.html", absent) ||
        !fs::is_directory(parent / "overlays", absent))
      return false;
    outputs_.add(prefix + name + '/');
    return true;
  }

  // Whether a manifest in the tree lists it.
  bool is_output(const std::string& name) {
    for (size_t end = 0;; ++end) {
      const auto [entry, is_new] = manifests_.try_emplace(name.substr(0, end));
      if (is_new) entry->second = read_manifest(listing_.base / entry->first);
      if (!entry->second.empty() && entry->second.contains(name.substr(end))) return true;
      end = name.find('/', end);
      if (end == std::string::npos) return false;
    }
  }

  void add_file(const std::string& name, bool may_be_output = true) {
    if (is_part_of_pack(std::string_view(name).substr(name.rfind('/') + 1))) return;
    if (may_be_output && is_output(name)) {
      if (image::format_of_name(name)) outputs_.add(name);
      return;
    }
    if (census_.admit(name, [&] { return first_block(listing_.base / name); }))
      listing_.names.append(name);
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
  std::unordered_map<std::string, Manifest> manifests_;  // by prefix
  Examples outputs_;
  Examples locked_;
  Examples repeats_;
};

}  // namespace

Contents list_folder(const fs::path& folder) { return Walk(folder).whole(); }

Contents list_entries(const fs::path& base, const std::vector<std::string>& names) {
  return Walk(base).only(names);
}

bool is_litter(std::string_view name, bool is_folder) {
  if (name.starts_with('.')) {
    return is_folder || name.starts_with("._") || name.starts_with(".trashed-") ||
           !image::format_of_name(name);
  }
  constexpr auto names = std::to_array<std::string_view>(
      {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "#recycle", "system volume information",
       "lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", backup_folder});
  return name.ends_with("Zone.Identifier") || name.ends_with('~') ||
         std::ranges::find(names, lowercase(name)) != names.end();
}

bool Census::admit(std::string_view name, const std::function<std::string()>& first_bytes) {
  const image::Format* format = image::format_of_name(name);
  if (format && format->is_readable) return true;
  if (image::has_extension(name, " npy ")) {
    if (!takes_arrays_) arrays_.add(name);
    return takes_arrays_;
  }
  const std::string start = image::has_extension(name, sidecars) ? "" : first_bytes();
  const bool is_shard = is_tar(start);
  // Camera raw files are TIFF inside, with only a thumbnail where the picture would be.
  const image::Format* content =
      is_shard ? nullptr : image::format_of_content(start.substr(0, image::signature_bytes));
  if (content && content->name != "NumPy" && !(format && content->name == "TIFF")) format = content;
  if (format && format->is_readable) return true;
  if (format) {
    unreadable_[format->name].add(name);
  } else if (is_shard || image::has_extension(name, " tar ")) {
    tars_.emplace_back(name);
  } else {
    const std::string_view compressor = compressor_of(start, name);
    (compressor.empty() ? others_ : compressed_[compressor]).add(name);
  }
  return false;
}

std::vector<std::string> Census::notes() const {
  std::vector<std::string> notes;
  notes.reserve(unreadable_.size() + compressed_.size() + 2);
  for (const auto& [format, files] : unreadable_) {
    notes.push_back(
        fmt::format("left out {}, a format that cannot be read: {}; convert to JPEG or PNG",
                    count_of(files.count(), fmt::format("{} file", format)), files.text()));
  }
  for (const auto& [compressor, files] : compressed_) {
    notes.push_back(fmt::format("left out {} compressed with {}: {}; unpack any that hold images",
                                count_of(files.count(), "file"), compressor, files.text()));
  }
  if (arrays_.count() > 0) {
    notes.push_back(fmt::format(
        "left out {}: {}; if they are the images, name them with a pattern like `**/*.npy`",
        count_of(arrays_.count(), "NumPy file"), arrays_.text()));
  }
  if (others_.count() > 0) {
    notes.push_back(fmt::format("left out {} with no image: {}", count_of(others_.count(), "file"),
                                others_.text()));
  }
  if (links_.count() > 0) {
    notes.push_back(
        fmt::format("left out links: {}; make the tar file with --dereference --hard-dereference",
                    links_.text()));
  }
  return notes;
}

}  // namespace swav::dataset
