#include "dataset/shards.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "dataset/folder.h"
#include "dataset/tar.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr uint64_t max_label_bytes = 4096;

bool is_in_litter(const fs::path& name) {
  return is_litter(name.filename().native(), false) ||
         std::ranges::any_of(name.parent_path(),
                             [](const fs::path& part) { return is_litter(part.native(), true); });
}

std::string sample_key(std::string_view name) {
  return std::string(name.substr(0, name.find('.', name.rfind('/') + 1)));
}

void add_shard(const std::string& file, const InputFile& archive, Census& census,
               Listing& listing) {
  const auto shard = static_cast<uint32_t>(listing.shards.size());
  listing.shards.push_back({file, archive.size()});
  std::vector<std::string> keys;
  std::unordered_map<std::string, std::string> labels;
  for_each_tar_entry(archive, [&](const TarEntry& entry) {
    const std::string name = fs::path(entry.name).lexically_normal().relative_path();
    const auto start = [&](uint64_t count) {
      std::string bytes;
      archive.read(entry.offset, std::min(count, entry.size), bytes);
      return bytes;
    };
    if (is_in_litter(name)) return;
    if (entry.is_link) {
      census.add_link(name);
    } else if (image::has_extension(name, " cls ")) {
      labels[sample_key(name)] = trim(start(max_label_bytes));
    } else if (census.admit(name, [&] { return start(image::signature_bytes); })) {
      if (entry.size > image::max_image_bytes)
        throw InputError("{} is over the limit of 2 GiB", name);
      listing.names.append(name);
      listing.members.push_back({entry.offset, static_cast<uint32_t>(entry.size), shard});
      keys.push_back(sample_key(name));
    }
  });
  for (const std::string& key : keys) {
    if (const auto found = labels.find(key); found != labels.end()) {
      listing.labels.append(found->second);
    }
  }
}

}  // namespace

std::vector<std::string> tar_files_in(const fs::path& folder) {
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename();
    if (image::has_extension(name, " tar ") && !is_litter(name, false))
      files.push_back(std::move(name));
  }
  std::ranges::sort(files);
  return files;
}

Listing read_shard_index(const fs::path& folder) {
  const fs::path index = folder / shard_index_name;
  const std::string bytes = read_file(index);
  Listing listing;
  try {
    listing = parse_listing(bytes);
  } catch (const InputError& error) {
    throw InputError("cannot use {}: {}; copy it again or pack again", index.string(),
                     error.what());
  }
  listing.base = folder;
  std::set<std::string_view> indexed;
  for (const Stamp& shard : listing.shards) {
    indexed.insert(shard.name);
    if (shard.holds(folder)) continue;
    throw InputError("{} is missing or lacks the {} bytes that its index gives; copy it again",
                     (folder / shard.name).string(),
                     with_commas(static_cast<int64_t>(shard.value)));
  }
  Examples strays;
  for (const std::string& file : tar_files_in(folder)) {
    if (!indexed.contains(file)) strays.add(file);
  }
  if (strays.count() > 0) {
    listing.notes.push_back(
        fmt::format("left out tar files that are not in {}: {}", shard_index_name, strays.text()));
  }
  return listing;
}

Listing list_shards(const fs::path& folder, const std::vector<std::string>& files) {
  Listing listing{.base = folder};
  Census census;
  for (const std::string& file : files) {
    const InputFile archive(folder / file);
    try {
      add_shard(file, archive, census, listing);
    } catch (const InputError& error) {
      throw InputError("cannot use {}: {}; copy it again or remove it", (folder / file).string(),
                       error.what());
    }
  }
  listing.notes = census.notes();
  if (const int64_t labelled = std::ssize(listing.labels.numbers());
      labelled != 0 && labelled != listing.names.size()) {
    listing.notes.push_back(
        fmt::format("left out the labels, since only {} of {} have a .cls entry",
                    with_commas(labelled), count_of(listing.names.size(), "image")));
    listing.labels.clear();
  }
  return listing;
}

}  // namespace swav::dataset
