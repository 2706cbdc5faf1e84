#include "dataset/sources/source.h"

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/url.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/pattern.h"
#include "dataset/sources/shards.h"
#include "dataset/sources/storage.h"
#include "dataset/sources/stray_masks.h"
#include "dataset/sources/tar.h"
#include "dataset/tables/labels.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

using Names = std::vector<std::string>;

// So few images beside shards are a cover or previews. More are the data, and the tars a backup.
constexpr int64_t max_previews = 9;

// Adding, removing or renaming a file changes its folder's time, so one stat for each folder tells.
std::optional<Listing> load_saved(const fs::path& saved, const fs::path& base) try {
  if (saved.empty()) return std::nullopt;
  Listing listing = parse_listing(read_file(saved));
  const auto holds = [&](const Stamp& stamp) { return stamp.holds(base); };
  if (listing.base != base || !std::ranges::all_of(listing.folders, holds) ||
      !std::ranges::all_of(listing.shards, holds))
    return std::nullopt;
  return listing;
} catch (const InputError&) {
  return std::nullopt;
}

std::optional<Listing> load_saved_shards(const fs::path& saved, const fs::path& base,
                                         const Names& shards) {
  std::optional<Listing> listing = load_saved(saved, base);
  const bool is_same = listing && listing->folders.empty() && !shards.empty() &&
                       std::ranges::equal(listing->shards, shards, {}, &Stamp::name);
  return is_same ? std::move(listing) : std::nullopt;
}

void note_unread_tars(const Names& tars, Listing& listing) {
  std::set<std::string_view> read;
  for (const Stamp& shard : listing.shards) read.insert(shard.name);
  NameSample unread;
  for (const std::string& name : tars) {
    if (!read.contains(name)) unread.add(name);
  }
  unread.note(listing.notes,
              "left out {0}: {2}; to read such files, name them with a pattern like `{1}`",
              unread.counted("tar file"), (listing.base / "**/*.tar").string());
}

// Says what else lies among the shards.
Listing among(Listing shards, const Contents& contents) {
  const Listing& loose = contents.images;
  std::ranges::copy(loose.notes, std::back_inserter(shards.notes));
  shards.annotation_notes = loose.annotation_notes;
  NameSample images;
  for (int64_t image = 0; image < loose.names.size(); ++image) images.add(loose.names[image]);
  images.note(shards.notes, "left out {} outside the shards: {}", images.counted("image"));
  note_unread_tars(contents.tars, shards);
  return shards;
}

Listing shards_or_images(Contents contents, const Names& tars) {
  Listing& loose = contents.images;
  if (!tars.empty() && loose.names.size() <= max_previews) {
    try {
      Listing shards = list_shards(loose.base, tars);
      shards.folders = loose.folders;
      if (loose.names.size() == 0 || shards.names.size() > loose.names.size())
        return among(std::move(shards), contents);
    } catch (const InputError& error) {
      if (loose.names.size() == 0) throw;
      loose.notes.emplace_back(error.what());
    }
  }
  note_unread_tars(contents.tars, loose);
  return std::move(loose);
}

// A folder's own `.tar` files, or else its subfolders', or else tar files of any name. The others
// are often spare copies.
Names shards_of_folder(const Names& tars) {
  for (const bool may_be_nested : {false, true}) {
    Names chosen = tars;
    std::erase_if(chosen, [&](const std::string& name) {
      return !image::has_extension(name, " tar ") || (!may_be_nested && contains(name, '/'));
    });
    if (!chosen.empty()) return chosen;
  }
  return tars;
}

Listing list_any_folder(const fs::path& folder, const fs::path& saved) {
  if (is_packed(folder)) {
    const bool is_unlisted = is_url(folder.native()) && storage::list(folder).error;
    return is_unlisted ? read_shard_index(folder)
                       : among(read_shard_index(folder), list_folder(folder));
  }
  if (auto listing = load_saved(saved, folder); listing && !listing->folders.empty())
    return std::move(*listing);
  Contents contents = list_folder(folder);
  leave_out_masks(contents.images);
  const Names tars = shards_of_folder(contents.tars);
  return shards_or_images(std::move(contents), tars);
}

Listing list_table(const fs::path& file, const fs::path& saved, Labelling labelling) {
  Table table(file);
  if (labelling != Labelling::none && !table.lists_shards())
    return list_labelled(table, labelling == Labelling::some);
  Listing listing{.base = table.base()};
  Names shards;
  std::optional<size_t> group;
  while (table.next()) {
    if (!table.lists_shards()) {
      if (listing.names.size() == 0) group = table.column_titled({"group"});
      if (group) listing.groups.append(std::string(table.field(*group)));
      listing.names.append(table.path());
    } else if (storage::exists(path_in(table.base(), table.path()))) {
      shards.push_back(table.path());
    } else {
      for (std::string& name : expand_braces(table.path())) {
        if (const fs::path shard = path_in(table.base(), name); !storage::exists(shard)) {
          throw InputError("{}: the shard {} is missing; copy it there or take it off the list",
                           table.place(), excerpt(shard.native()));
        }
        shards.push_back(std::move(name));
      }
    }
  }
  if (!shards.empty()) {
    if (auto loaded = load_saved_shards(saved, table.base(), shards)) return std::move(*loaded);
    listing = list_shards(table.base(), shards);
  } else if (storage::is_file(file)) {
    listing.table = file;
  }
  std::ranges::move(table.notes(), std::back_inserter(listing.notes));
  return listing;
}

Listing list_pattern(const fs::path& pattern, const fs::path& saved, Labelling labelling) {
  const auto [base, names] = match_pattern(pattern);
  const fs::path first = base / names[0];
  if (names.size() == 1 && !has_shard_name(first.native()) &&
      (storage::is_folder(first) || !image::format_of_name(first.native()))) {
    return list_source(first, saved, labelling);
  }
  Contents contents = list_entries(base, names);
  if (storage::is_folder(first)) leave_out_masks(contents.images);
  const Names tars = contents.tars;
  if (auto loaded = load_saved_shards(saved, base, tars)) return std::move(*loaded);
  return shards_or_images(std::move(contents), tars);
}

}  // namespace

Listing list_source(const fs::path& source, const fs::path& saved, Labelling labelling) {
  const auto [kind, size, error] = storage::status_of(source);
  if (error && is_pattern(source)) return list_pattern(source, saved, labelling);
  if (error && is_url(source.native()))
    throw InputError("cannot open {}: {}", source.string(), error.message());
  if (error) {
    throw InputError("cannot open {}: {}; give a folder of images, a list of paths or shards",
                     excerpt(source.native()), error.message());
  }
  const fs::path path = absolute_path(source);
  if (kind == storage::Kind::folder) return list_any_folder(path, saved);
  if (is_voc_list(path)) return list_voc(path);
  // A pipe can be read only once, so it must be a list.
  const std::string start = kind == storage::Kind::file ? storage::read_start(path) : "";
  if (image::has_extension(path.native(), " tar ") || is_tar(start)) return list_shard(path);
  if (const std::string_view compressor = compressor_of(start, path.native());
      !compressor.empty() && !image::format_of_content(start)) {
    throw InputError("{} is compressed with {}; unpack it, and give what it holds", source.string(),
                     compressor);
  }
  const bool is_binary = contains(start, '\0') || !is_utf8(start.substr(0, 4));
  if (image::format_of_name(path.native()) || (is_binary && image::format_of_content(start)))
    return list_entries(path.parent_path(), {path.filename()}).images;
  return list_table(source, saved, labelling);
}

}  // namespace swav::dataset
