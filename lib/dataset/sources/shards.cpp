#include "dataset/sources/shards.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/text.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/storage.h"
#include "dataset/sources/tar.h"
#include "dataset/tables/table.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

bool is_in_junk(const fs::path& name) {
  return is_junk(name.filename().native(), false) ||
         std::ranges::any_of(name.parent_path(),
                             [](const fs::path& part) { return is_junk(part.native(), true); });
}

// The label of the longest stem that has one: a.1.left.png has that of a.1.cls before that of
// a.cls.
const std::string* label_of(std::string_view name,
                            const std::unordered_map<std::string, std::string>& labels) {
  for (size_t dot = 0;
       (dot = name.find_last_of("./")) != std::string_view::npos && name[dot] == '.';) {
    name = name.substr(0, dot);
    if (const auto found = labels.find(std::string(name)); found != labels.end())
      return &found->second;
  }
  return nullptr;
}

void add_packed_table(const fs::path& file, Listing& listing) {
  listing.table = file;
  Table table(file);
  std::optional<size_t> group;
  while (table.next() && (group || (group = table.group_column())))
    listing.groups.append(std::string(table.field(*group)));
  if (std::ssize(listing.groups.numbers()) != listing.names.size()) listing.groups = {};
}

Listing parse_index(const fs::path& folder) {
  const fs::path index = folder / shard_index_name;
  const std::string bytes = storage::read_all(index);
  try {
    Listing listing = parse_listing(bytes);
    std::vector<fs::path> shards;
    shards.reserve(listing.shards.size());
    for (const Stamp& shard : listing.shards) shards.push_back(folder / shard.name);
    storage::expect(shards);
    return listing;
  } catch (const InputError& error) {
    throw InputError("cannot use {}: {}; copy it again or pack again", index.string(),
                     error.what());
  }
}

void check_size(const fs::path& folder, const Stamp& shard) {
  if (shard.holds(folder)) return;
  throw InputError("{} is missing or lacks the {} bytes that its index gives; copy it again",
                   (folder / shard.name).string(), with_commas(static_cast<int64_t>(shard.value)));
}

class ShardLister {
 public:
  ShardLister(const fs::path& base, bool takes_arrays)
      : listing_{.base = base}, filter_(takes_arrays) {}

  bool has_only_arrays() const {
    return listing_.names.size() == 0 && filter_.has_left_out_arrays();
  }

  void add_by_headers(const std::string& file) {
    const fs::path path = path_in(listing_.base, file);
    const image::FilePart archive = storage::open(path);
    if (const std::string_view compressor = compressor_of(archive.read(0, tar_block), file);
        !compressor.empty()) {
      throw InputError(
          "{} is compressed with {}, and shards are read by position; unpack it, to a plain tar "
          "file or to a folder",
          path.string(), compressor);
    }
    try {
      if (!add_entries(archive)) joined_.add(path.native());
    } catch (const InputError& error) {
      throw InputError("cannot use {}: {}; copy it again or remove it", path.string(),
                       error.what());
    }
    listing_.shards.push_back({file, archive.size});
  }

  // False if no index has it.
  bool add_by_index(const std::string& file) {
    const fs::path path = path_in(listing_.base, file);
    const Listing& index = index_of(path.parent_path());
    const auto stamp = std::ranges::find(index.shards, path.filename().native(), &Stamp::name);
    if (stamp == index.shards.end()) return false;
    check_size(path.parent_path(), *stamp);
    const auto number = static_cast<uint32_t>(stamp - index.shards.begin());
    for (const Member& member :
         std::ranges::equal_range(index.members, number, {}, &Member::shard)) {
      const int64_t image = &member - index.members.data();
      add_image(index.names[image], member.offset, member.size);
      if (!index.labels.classes().empty())
        listing_.labels.append(index.labels.classes()[index.labels.numbers()[image]]);
    }
    listing_.shards.push_back({file, stamp->value});
    return true;
  }

  Listing finish() && {
    listing_.notes = filter_.notes();
    NameSample nested;
    for (const std::string& name : filter_.tars()) nested.add(name);
    nested.note(listing_.notes, "left out tar files inside the shards: {}; unpack the outer ones");
    joined_.note(listing_.notes,
                 "left out what follows the end of: {}; join tar files with `tar -A`, not `cat`");
    absent_.note(listing_.notes,
                 "these shards are in an index, but missing: {}; copy them if they are wanted");
    if (const int64_t labelled = std::ssize(listing_.labels.numbers());
        labelled != 0 && labelled != listing_.names.size()) {
      listing_.notes.push_back(
          fmt::format("left out the labels, since only {} of {} have a .cls entry",
                      with_commas(labelled), count_of(listing_.names.size(), "image")));
      listing_.labels = {};
    }
    return std::move(listing_);
  }

 private:
  // False if more follows the end of the archive.
  bool add_entries(const image::FilePart& archive) {
    std::vector<std::string> names;
    std::unordered_map<std::string, std::string> labels;
    const bool is_whole = for_each_tar_entry(archive, [&](const TarEntry& entry) {
      const std::string name = fs::path(entry.name).lexically_normal().relative_path();
      const auto start = [&](uint64_t count) {
        return archive.read(entry.offset, std::min(count, entry.size));
      };
      if (is_in_junk(name)) return;
      if (entry.is_link) {
        filter_.add_link(name);
      } else if (image::has_extension(name, " cls ")) {
        labels[name.substr(0, name.rfind('.'))] = trim(start(max_label_bytes));
      } else if (filter_.admit(name, [&] { return start(tar_block); })) {
        add_image(name, entry.offset, entry.size);
        names.push_back(name);
      }
    });
    for (const std::string& name : names) {
      if (const std::string* label = label_of(name, labels)) listing_.labels.append(*label);
    }
    return is_whole;
  }

  void add_image(const std::string& name, uint64_t offset, uint64_t size) {
    if (size > image::max_image_bytes)
      throw InputError("{} is over the limit of 2 GiB", excerpt(name));
    listing_.names.append(name);
    listing_.members.push_back(
        {offset, static_cast<uint32_t>(size), static_cast<uint32_t>(listing_.shards.size())});
  }

  // Empty if the folder has none.
  const Listing& index_of(const fs::path& folder) {
    const auto [entry, is_new] = indexes_.try_emplace(folder);
    if (!is_new || !is_packed(folder)) return entry->second;
    entry->second = parse_index(folder);
    for (const Stamp& shard : entry->second.shards) {
      if (!storage::exists(folder / shard.name)) absent_.add((folder / shard.name).native());
    }
    return entry->second;
  }

  Listing listing_;
  FileFilter filter_;
  std::map<fs::path, Listing> indexes_;
  NameSample joined_;
  NameSample absent_;
};

Listing list_with(const fs::path& base, const std::function<void(ShardLister&)>& add,
                  bool takes_arrays = false) {
  ShardLister lister(base, takes_arrays);
  add(lister);
  return lister.has_only_arrays() ? list_with(base, add, true) : std::move(lister).finish();
}

}  // namespace

bool is_packed(const fs::path& folder) {
  if (storage::exists(folder / unfinished_name)) {
    throw InputError("packing {} did not finish; run the same `swav-train pack` command again",
                     folder.string());
  }
  return storage::exists(folder / shard_index_name);
}

Listing read_shard_index(const fs::path& folder) {
  Listing listing = parse_index(folder);
  listing.base = folder;
  listing.is_index = true;
  for (const Stamp& shard : listing.shards) check_size(folder, shard);
  if (storage::exists(folder / packed_table_name))
    add_packed_table(folder / packed_table_name, listing);
  return listing;
}

Listing list_shard(const fs::path& file) {
  return list_with(file.parent_path(),
                   [&](ShardLister& lister) { lister.add_by_headers(file.filename()); });
}

Listing list_shards(const fs::path& base, const std::vector<std::string>& files) {
  return list_with(base, [&](ShardLister& lister) {
    for (const std::string& file : files) {
      if (!lister.add_by_index(file)) lister.add_by_headers(file);
    }
  });
}

}  // namespace swav::dataset
