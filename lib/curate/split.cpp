#include "curate/split.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/log.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/related.h"
#include "dataset/tables/columns.h"
#include "dataset/tables/table.h"
#include "embed/embed.h"
#include "embed/feature_cache.h"
#include "eval/groups/overlap.h"
#include "outputs/table.h"

namespace swav::commands {
namespace {

struct Part {
  std::string file;
  double share;
  std::vector<int64_t> images;
};

// With their classes if they have any, and whole, since a scene's tiles stay together.
dataset::ImageSet open_for_split(const fs::path& source, image::Reading reading) {
  reading.tile = 0;
  try {
    return dataset::ImageSet::open_labelled(source).read_as(reading);
  } catch (const InputError& error) {
    dataset::ImageSet images = dataset::ImageSet::open(source).read_as(reading);
    log::info("the split is not stratified, since the images have no classes: {}", error.what());
    return images;
  }
}

// The groups are laid out class by class, in random order within each, and every one goes to the
// part that is furthest behind its share. Training gets a class's first, so that it lacks none.
void deal(const dataset::ImageSet& images, std::span<const int64_t> firsts, uint64_t seed,
          std::span<Part> parts) {
  std::map<int64_t, std::vector<int64_t>> members;
  for (int64_t image = 0; image < images.size(); ++image) members[firsts[image]].push_back(image);
  std::vector<std::tuple<int64_t, uint64_t, int64_t>> order;  // class, random key, first image
  order.reserve(members.size());
  Random random(seed, Purpose::sampling);
  for (const auto& [first, own] : members)
    order.emplace_back(images.classes().empty() ? 0 : images.label(first), random.bits(), first);
  std::ranges::sort(order);
  const bool has_classes = 2 * images.classes().size() <= members.size();  // and not measurements
  int64_t dealt = 0;
  int64_t last_class = -1;
  for (const auto& [label, key, first] : order) {
    const std::vector<int64_t>& own = members[first];
    dealt += std::ssize(own);
    auto part = std::ranges::max_element(parts, {}, [&](const Part& one) {
      return one.share * dealt - static_cast<double>(one.images.size());
    });
    if (std::exchange(last_class, label) != label && has_classes) part = parts.begin();
    part->images.insert(part->images.end(), own.begin(), own.end());
  }
  for (Part& part : parts) std::ranges::sort(part.images);
}

void check_part(const Part& part, const dataset::ImageSet& images, size_t groups) {
  if (part.images.empty()) {
    throw InputError(
        "{} would be empty, since the {} form only {}; raise its share, or add other images",
        part.file, count_of(images.size(), "image"), count_of(groups, "group"));
  }
  std::vector<bool> is_there(images.classes().size());
  if (is_there.empty() || 2 * is_there.size() > groups) return;
  for (const int64_t image : part.images) is_there[images.label(image)] = true;
  dataset::NameSample absent;
  for (size_t label = 0; label < is_there.size(); ++label) {
    if (!is_there[label]) absent.add(images.classes()[label]);
  }
  if (absent.count() > 0)
    log::warn("{} has no image of these classes, which have too few groups: {}", part.file,
              absent.text());
}

// A group is named by its first file's contents, so the tables of two splits never share a name by
// chance.
void write_parts(const SplitRequest& request, const dataset::ImageSet& images,
                 const dataset::Columns& columns, std::span<const int64_t> firsts,
                 std::span<const Part> parts) {
  const std::vector<uint64_t> digests = dataset::file_digests(images);
  std::vector<std::string> titles = columns.titles;
  if (titles.empty()) titles.emplace_back("label");  // A lone column would be taken for the label.
  titles.emplace_back("group");
  for (const Part& part : parts) {
    Table table(request.folder / part.file, images, titles);
    for (const int64_t image : part.images) {
      std::vector<std::string> cells = columns.rows.at(images.entry(image));
      cells.resize(titles.size());
      cells.back() = fmt::format("g{:016x}", digests[firsts[image]]);
      table.append(image, cells);
    }
    table.commit();
    log::info("wrote {} to {}", count_of(std::ssize(part.images), "image"),
              (request.folder / part.file).string());
  }
}

}  // namespace

void split(const SplitRequest& request, const eval::Extractor& extractor) {
  if (request.test + request.val >= 1)
    throw InputError("--test and --val leave nothing to train on; make their sum less than 1");
  std::vector<Part> parts = {{"train.csv", 1 - request.test - request.val},
                             {"val.csv", request.val},
                             {"test.csv", request.test}};
  for (const Part& part : parts) {
    if (const fs::path file = request.folder / part.file; fs::exists(file))
      throw InputError("{} exists; remove it, or choose another output", file.string());
  }
  std::erase_if(parts, [](const Part& part) { return part.share == 0; });
  const dataset::ImageSet all = open_for_split(request.images, extractor.model.spec.reading);
  check_images(all, extractor.world);
  if (all.file(0).empty())
    throw InputError(
        "a table cannot name images in shards; split the files, and then pack each part");
  eval::require_searchable(all.size());
  const EmbeddedSet readable = EmbeddedSet::of(extractor, all);
  extractor.world.on_lead([&] {
    const dataset::ImageSet& images = readable.images;
    const std::vector<int64_t> firsts =
        eval::find_groups({images}, readable.features, eval::Search::always).firsts;
    deal(images, firsts, request.seed, parts);
    const size_t groups = std::set(firsts.begin(), firsts.end()).size();
    for (const Part& part : parts) check_part(part, images, groups);
    make_folder(request.folder);
    write_parts(request, images, dataset::Columns(all), firsts, parts);
  });
}

}  // namespace swav::commands
