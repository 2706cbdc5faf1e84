#include "embed/labelled_set.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/log.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/listing.h"
#include "dataset/related.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/dialect.h"
#include "embed/embed.h"
#include "embed/feature_cache.h"

namespace swav::commands {
namespace {

// How a table's row names an image of `among`, whatever the spelling of its folder.
std::string key_of(const dataset::ImageSet& among, const fs::path& base, const std::string& name) {
  return (among.file(0).empty() ? fs::path(name) : absolute_path(path_in(base, name)))
      .lexically_normal();
}

std::string key_of(const dataset::ImageSet& set, int64_t image) {
  return key_of(set, set.listing().base, set.name(image));
}

// The image of `among` for each row. Empty if the table names none of them.
std::vector<int64_t> look_up(const dataset::ImageSet& table, const dataset::ImageSet& among) {
  const bool are_packed = among.file(0).empty();
  if (among.reading().tile == 0 && !are_packed) return {};
  // Files that were found by searching may only happen to have the names of those in the shards.
  const dataset::Listing& listing = table.listing();
  const bool was_searched = are_packed && listing.written.size() > 0;
  const auto key_of_row = [&](int64_t row) {
    return key_of(among, listing.base,
                  was_searched ? listing.written[table.entry(row)] : table.name(row));
  };
  std::unordered_map<std::string, int64_t> images;
  for (int64_t row = 0; row < table.size(); ++row) images[key_of_row(row)] = -1;
  for (int64_t image = 0; image < among.size(); ++image) {
    if (const auto wanted = images.find(key_of(among, image)); wanted != images.end())
      wanted->second = image;
  }
  std::vector<int64_t> found;
  dataset::NameSample unknown;
  bool needs_them = false;
  for (int64_t row = 0; row < table.size(); ++row) {
    const int64_t image = found.emplace_back(images[key_of_row(row)]);
    if (image < 0) unknown.add(table.name(row));
    // Files that were packed into the shards may still be there.
    needs_them |= image >= 0 && (was_searched || !dataset::storage::exists(table.file(row)));
  }
  if (!needs_them) return {};
  if (unknown.count() == 0) return found;
  throw InputError(
      "{} lists {} that {} lacks: {}; give the images and --tile that it was made with",
      table.source().string(), unknown.counted("image"), among.source().string(), unknown.text());
}

}  // namespace

LabelledSet open_labelled_set(const fs::path& source, const eval::Extractor& extractor,
                              const std::optional<dataset::ImageSet>& among) {
  const dataset::ImageSet table = dataset::ImageSet::open_partly_labelled(source);
  if (const std::vector<int64_t> found = among ? look_up(table, *among) : std::vector<int64_t>();
      !found.empty()) {
    for (const std::string& note : table.notes()) {
      if (!note.starts_with("found the images")) log::warn("{}", note);
    }
    return {among->subset(found), table};
  }
  if (const std::string name = table.name(0); dataset::names_tile(name)) {
    throw InputError(
        "{} lists tiles, such as {}; give their scenes, to `fit` as --unlabelled, with the same "
        "--tile",
        source.string(), excerpt(name));
  }
  const dataset::ImageSet images =
      table.read_as(among ? among->reading() : extractor.model.spec.reading);
  check_images(images, extractor.world);
  return {images, images};
}

std::vector<int64_t> not_yet_labelled(const dataset::ImageSet& all,
                                      const dataset::ImageSet& labelled) {
  const std::vector<int64_t> firsts = dataset::find_same_files({labelled, all});
  std::vector<int64_t> stamps = stamps_of(labelled);
  std::ranges::sort(stamps);
  std::vector<int64_t> rest;
  for (int64_t image = 0; image < all.size(); ++image) {
    // The tiles of a scene or the slices of a volume are related, and yet each needs its own label.
    if (firsts[labelled.size() + image] >= labelled.size() ||
        (!all.position(image).empty() &&
         !std::ranges::binary_search(stamps, static_cast<int64_t>(all.stamp(image)))))
      rest.push_back(image);
  }
  return rest;
}

std::vector<int64_t> undecided_in(const dataset::ImageSet& all, const dataset::ImageSet& table) {
  std::set<std::string> keys;
  for (const std::string& name : table.listing().undecided)
    keys.insert(key_of(all, table.listing().base, name));
  std::vector<int64_t> found;
  for (int64_t image = 0; image < all.size() && !keys.empty(); ++image) {
    if (keys.contains(key_of(all, image))) found.push_back(image);
  }
  return found;
}

}  // namespace swav::commands
