#include "dataset/sources/folder.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/url.h"
#include "dataset/sources/shards.h"
#include "dataset/sources/storage.h"
#include "dataset/sources/tar.h"
#include "image/format.h"
#include "storage/manifest.h"

namespace swav::dataset {
namespace {

constexpr std::string_view sidecars = " txt json jsonl xml csv tsv xmp aae md yaml yml cls ";

constexpr size_t files_ahead = 32;  // of a remote folder, whose first bytes are on their way

bool needs_first_bytes(std::string_view name) {
  return !image::format_of_name(name) && !image::has_array_name(name) &&
         !image::has_extension(name, sidecars);
}

bool encloses(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

// Lists a folder's files by name, then its subfolders by name. Links are followed, but no folder is
// listed twice, and under its real name if that is in the tree.
class Walk {
 public:
  explicit Walk(const fs::path& root, bool takes_arrays = false)
      : real_root_(storage::real_path(root)), filter_(takes_arrays) {
    listing_.base = root;
  }

  Contents whole() && {
    visit("", real_root_);
    return has_only_arrays() ? Walk(listing_.base, true).whole() : finish();
  }

  Contents only(const std::vector<std::string>& names) && {
    for (const std::string& name : names) {
      if (!storage::is_folder(listing_.base / name)) {
        add_file(name, /*may_be_output=*/names.size() > 1);
      } else if (const fs::path real = storage::real_path(listing_.base / name);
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
    return listing_.names.size() == 0 && filter_.tars().empty() && filter_.has_left_out_arrays();
  }

  Contents finish() {
    listing_.notes = filter_.notes();
    texts_.note(listing_.annotation_notes, "left out {}: {}", texts_.counted("text file"));
    outputs_.note(listing_.notes, "left out what swav-train has written: {}");
    locked_.note(listing_.notes, "left out {} that cannot be opened: {}",
                 locked_.counted("folder"));
    repeats_.note(listing_.notes, "left out {} that a link repeats: {}",
                  repeats_.counted("folder"));
    return {std::move(listing_), filter_.tars()};
  }

  // `prefix` is empty or ends in a slash.
  void visit(const std::string& prefix, const fs::path& real) {
    listing_.folders.push_back(Stamp::of(listing_.base, prefix));
    auto [entries, error] = storage::list(real);
    if (error && (prefix.empty() || error != std::errc::permission_denied))
      storage::throw_list_error(listing_.base / prefix, error);
    if (error) locked_.add(prefix);
    std::vector<std::string> files;  // and dangling links, to be reported as broken
    for (auto& [name, kind, is_link] : entries) {
      const bool is_file = kind == storage::Kind::file || kind == storage::Kind::missing;
      if (is_file && !is_junk(name, false)) files.push_back(std::move(name));
    }
    std::ranges::sort(files);
    const bool is_remote = is_url(real.native());
    for (size_t i = 0; i < files.size(); ++i) {
      if (const size_t later = i + files_ahead;
          is_remote && later < files.size() && needs_first_bytes(files[later]))
        storage::prefetch({.file = real / files[later], .size = 1});
      add_file(prefix + files[i]);
    }

    std::erase_if(entries, [&](const storage::Entry& entry) {
      return entry.kind != storage::Kind::folder || is_junk(entry.name, true) ||
             is_part_of_pack(entry.name) || holds_predictions(real, prefix, entry.name);
    });
    std::ranges::sort(entries, {}, &storage::Entry::name);
    for (const auto& [name, kind, is_link] : entries) {
      const fs::path target = is_link ? storage::real_path(real / name) : real / name;
      if ((is_link && is_reached_without_links(target)) || !visited_.insert(target).second) {
        repeats_.add(prefix + name);
      } else {
        visit(prefix + name + '/', target);
      }
    }
  }

  bool is_reached_without_links(const fs::path& target) const {
    if (encloses(target, real_root_)) return true;
    return encloses(real_root_, target) &&
           std::ranges::none_of(target.lexically_relative(real_root_),
                                [](const fs::path& part) { return is_junk(part.native(), true); });
  }

  // As `predict` wrote them before there were manifests.
  bool holds_predictions(const fs::path& parent, const std::string& prefix,
                         const std::string& name) {
    if ((name != "masks" && name != "overlays") || storage::exists(parent / manifest_name) ||
        !storage::exists(parent / "predictions.html") || !storage::is_folder(parent / "overlays"))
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
    if (image::has_extension(name, sidecars)) {
      texts_.add(name);
    } else if (filter_.admit(name, [&] { return storage::read_start(listing_.base / name); })) {
      listing_.names.append(name);
    }
  }

  fs::path real_root_;
  Listing listing_;
  FileFilter filter_;
  std::set<std::string> visited_;
  std::unordered_map<std::string, Manifest> manifests_;  // by prefix
  NameSample texts_;
  NameSample outputs_;
  NameSample locked_;
  NameSample repeats_;
};

}  // namespace

Contents list_folder(const fs::path& folder) { return Walk(folder).whole(); }

Contents list_entries(const fs::path& base, const std::vector<std::string>& names) {
  return Walk(base).only(names);
}

bool is_junk(std::string_view name, bool is_folder) {
  if (name.starts_with('.')) {
    return is_folder || name.starts_with("._") || name.starts_with(".trashed-") ||
           !image::format_of_name(name);
  }
  return name.ends_with("Zone.Identifier") || name.ends_with('~') ||
         is_one_of(lowercase(name),
                   {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "#recycle",
                    "system volume information", "lost+found", "thumbs.db", "ehthumbs.db",
                    "desktop.ini", "icon\r", backup_folder});
}

bool FileFilter::admit(std::string_view name, const std::function<std::string()>& first_bytes) {
  const image::Format* format = image::format_of_name(name);
  if (format && format->is_readable()) return true;
  if (image::has_array_name(name)) {
    if (!takes_arrays_) arrays_.add(name);
    return takes_arrays_;
  }
  const std::string start = image::has_extension(name, sidecars) ? "" : first_bytes();
  const bool is_shard = is_tar(start);
  // Camera raw files are TIFF inside, with only a thumbnail where the picture would be.
  const image::Format* content =
      is_shard ? nullptr : image::format_of_content(start.substr(0, image::signature_bytes));
  if (content && !content->is_array() && !(format && content->is_container)) format = content;
  if (format && format->is_readable()) return true;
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

std::vector<std::string> FileFilter::notes() const {
  std::vector<std::string> notes;
  for (const auto& [format, files] : unreadable_)
    files.note(notes, "left out {}, a format that cannot be read: {}; convert to JPEG or PNG",
               files.counted(fmt::format("{} file", format)));
  for (const auto& [compressor, files] : compressed_)
    files.note(notes, "left out {} compressed with {}: {}; unpack any that hold images",
               files.counted("file"), compressor);
  arrays_.note(notes,
               "left out {}: {}; if they are the images, name them with a pattern like `**/*.npy`",
               arrays_.counted("NumPy file"));
  others_.note(notes, "left out {} with no image: {}", others_.counted("file"));
  links_.note(notes, "left out links: {}; make the tar file with --dereference --hard-dereference");
  return notes;
}

}  // namespace swav::dataset
