#include "dataset/image_set.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include <fmt/ranges.h>

#include "base/hash.h"
#include "base/input_file.h"
#include "base/random.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/folder.h"
#include "dataset/shards.h"
#include "image/decode.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// Adding, removing or renaming a file changes its folder's time, so a stat a folder tells.
std::optional<Listing> recall(const fs::path& saved, const fs::path& folder) {
  if (saved.empty()) return std::nullopt;
  try {
    Listing listing = parse_listing(read_file(saved));
    const auto holds = [&](const Stamp& stamp) { return stamp.holds(folder); };
    if (listing.base != folder || !std::ranges::all_of(listing.folders, holds) ||
        !std::ranges::all_of(listing.shards, holds)) {
      return std::nullopt;
    }
    return listing;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

Listing list_any_folder(const fs::path& folder, const fs::path& saved) {
  std::error_code unknown;
  if (fs::exists(folder / unfinished_name, unknown)) {
    throw InputError("packing {} did not finish; run the same `swav-train pack` command again",
                     folder.string());
  }
  if (fs::exists(folder / shard_index_name, unknown)) return read_shard_index(folder);
  if (std::optional<Listing> listing = recall(saved, folder)) return std::move(*listing);

  Listing files = list_folder(folder);
  if (files.names.size() > 0) return files;
  const std::vector<std::string> tars = tar_files_in(folder);
  if (tars.empty()) return files;
  Listing shards = list_shards(folder, tars);
  shards.folders = std::move(files.folders);
  return shards;
}

Listing list_source(const fs::path& source, const fs::path& saved, bool labelled) {
  std::error_code error;
  const fs::file_status status = fs::status(source, error);
  if (error) {
    throw InputError("cannot open {}: {}; give a folder of images, a list of paths or shards",
                     source.string(), error.message());
  }
  const fs::path path = fs::absolute(source);
  if (fs::is_directory(status)) return list_any_folder(path, saved);
  if (image::has_extension(path.native(), " tar "))
    return list_shards(path.parent_path(), {path.filename()});
  if (image::format_of_name(path.native())) {
    throw InputError("{} is a single image; give its folder or a list of paths", source.string());
  }
  return read_path_list(source, labelled);
}

std::vector<std::string> sorted_classes(std::vector<std::string> classes) {
  const bool are_numbers = std::ranges::all_of(classes, [](const std::string& name) {
    return name.find_first_not_of("0123456789") == std::string::npos;
  });
  std::ranges::sort(classes, {}, [&](const std::string& name) {
    return std::pair(are_numbers ? name.size() : 0, std::string_view(name));
  });
  return classes;
}

Examples missing_from(const std::vector<std::string>& these,
                      const std::vector<std::string>& those) {
  const std::set<std::string_view> present(these.begin(), these.end());
  Examples missing;
  for (const std::string& name : those) {
    if (!present.contains(name)) missing.add(name);
  }
  return missing;
}

// Classes that differ only in letter case or a final full stop, as typing leaves them.
Examples lookalikes(const std::vector<std::string>& classes) {
  std::unordered_map<std::string, std::string_view> first_of;
  Examples twins;
  for (const std::string& name : classes) {
    const std::string key = fold(name.substr(0, name.find_last_not_of('.') + 1));
    const auto [first, is_new] = first_of.try_emplace(key, name);
    if (!is_new) twins.add(fmt::format("`{}` and `{}`", first->second, name));
  }
  return twins;
}

template <typename T>
std::string_view bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace

ImageSet ImageSet::open(const fs::path& source, const fs::path& saved) {
  return {source, list_source(source, saved, false)};
}

ImageSet ImageSet::open_labelled(const fs::path& source, const fs::path& saved) {
  ImageSet images(source, list_source(source, saved, true));
  images.take_labels();
  return images;
}

ImageSet::ImageSet(fs::path source, Listing listing)
    : source_(std::move(source)),
      listing_(std::make_shared<Listing>(std::move(listing))),
      notes_(listing_->notes) {
  if (size() == 0) {
    throw InputError("{} holds no images; {}{}check the path", source_.string(),
                     fmt::join(notes_, "; "), notes_.empty() ? "" : "; or ");
  }
}

void ImageSet::take_labels() {
  if (listing_->labels.classes().empty()) {
    label_by_folder();
  } else {
    classes_ = listing_->labels.classes();
    renumber(listing_->labels.numbers(), sorted_classes(classes_));
  }
  if (const Examples twins = lookalikes(classes_); twins.count() > 0) {
    notes_.push_back(fmt::format("these count as different classes: {}", twins.text()));
  }
}

void ImageSet::save_listing(const fs::path& file) const {
  if (!listing_->folders.empty()) write_atomically(file, serialize(*listing_));
}

int64_t ImageSet::size() const {
  return selection_ ? std::ssize(*selection_) : listing_->names.size();
}

std::string ImageSet::name(int64_t image) const { return listing_->names[entry(image)]; }

fs::path ImageSet::file(int64_t image) const {
  return listing_->members.empty() ? listing_->base / name(image) : fs::path();
}

void ImageSet::read(int64_t image, std::string& bytes) const try {
  if (!listing_->members.empty()) {
    const Member& member = listing_->members.at(entry(image));
    const InputFile shard(listing_->base / listing_->shards[member.shard].name);
    shard.read(member.offset, member.size, bytes);
    return;
  }
  const InputFile input(file(image));
  if (input.size() > image::max_image_bytes)
    throw image::BrokenImage("the file is over the limit of 2 GiB");
  input.read(0, input.size(), bytes);
} catch (const UnreadableFile& error) {
  throw image::BrokenImage("{}", error.cause());
}

uint64_t ImageSet::fingerprint() const {
  Hasher hasher;
  hasher.add(std::to_string(listing_->names.hash()));
  if (selection_) hasher.add(bytes_of<int64_t>(*selection_));
  if (labels_) hasher.add(bytes_of<int32_t>(*labels_));
  return hasher.value();
}

void ImageSet::match_classes(const std::vector<std::string>& classes) {
  const Examples unknown = missing_from(classes, classes_);
  const Examples absent = missing_from(classes_, classes);
  if (unknown.count() > 0) {
    throw InputError("{} has classes that training has not: {}{}{}; rename or remove them",
                     source_.string(), unknown.text(),
                     absent.count() > 0 ? "; only training has " : "", absent.text());
  }
  if (absent.count() > 0) {
    notes_.push_back(
        fmt::format("{} has no images of these classes: {}", source_.string(), absent.text()));
  }
  renumber(*labels_, classes);
}

ImageSet ImageSet::subset(std::span<const int64_t> images) const {
  auto entries = std::make_shared<std::vector<int64_t>>();
  for (const int64_t image : images) entries->push_back(entry(image));
  ImageSet part = *this;
  part.selection_ = std::move(entries);
  return part;
}

void ImageSet::label_by_folder() {
  Labels labels;
  Examples strays;
  std::vector<int64_t> kept;
  for (int64_t image = 0; image < size(); ++image) {
    const std::string path = name(image);
    const size_t slash = path.find('/');
    if (slash == 0 || slash == std::string::npos) {
      strays.add(path);
    } else {
      labels.append(path.substr(0, slash));
      kept.push_back(image);
    }
  }
  if (strays.count() > std::ssize(kept)) {
    throw InputError(
        "{} has {} outside class folders: {}; put each class in a folder of its own, or give a "
        "list of `path,label` lines",
        source_.string(), count_of(strays.count(), "image"), strays.text());
  }
  classes_ = labels.classes();
  std::vector<int32_t> numbers(size());
  for (size_t i = 0; i < kept.size(); ++i) numbers[kept[i]] = labels.numbers()[i];
  renumber(std::move(numbers), sorted_classes(classes_));
  if (strays.count() == 0) return;
  notes_.push_back(fmt::format("left out {} outside the class folders: {}",
                               count_of(strays.count(), "image"), strays.text()));
  *this = subset(kept);
}

// `labels` count in classes_, which `classes` then replaces.
void ImageSet::renumber(std::vector<int32_t> labels, const std::vector<std::string>& classes) {
  std::unordered_map<std::string_view, int32_t> numbers;
  for (int32_t i = 0; i < std::ssize(classes); ++i) numbers[classes[i]] = i;
  for (int32_t& label : labels) label = numbers.at(classes_[label]);
  labels_ = std::make_shared<std::vector<int32_t>>(std::move(labels));
  classes_ = classes;
}

ImageSet balanced_share(const ImageSet& images, double share, uint64_t seed) {
  if (share == 1) return images;
  const int64_t classes = std::ssize(images.classes());
  std::vector<int64_t> wanted(classes,
                              std::max<int64_t>(std::llround(share * images.size() / classes), 1));
  const Permutation order(images.size(), Random(seed, Purpose::sampling));
  std::vector<int64_t> chosen;
  for (int64_t position = 0; position < images.size(); ++position) {
    const int64_t image = order[position];
    if (wanted[images.label(image)]-- > 0) chosen.push_back(image);
  }
  std::ranges::sort(chosen);
  return images.subset(chosen);
}

}  // namespace swav::dataset
