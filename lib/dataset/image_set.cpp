#include "dataset/image_set.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include <fmt/ranges.h>

#include "base/hash.h"
#include "base/random.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/reader.h"
#include "dataset/sources/source.h"
#include "dataset/splits.h"
#include "dataset/tables/labels.h"
#include "dataset/volumes.h"

namespace swav::dataset {
namespace {

NameSample missing_from(const std::vector<std::string>& these,
                        const std::vector<std::string>& those) {
  const std::set<std::string_view> present(these.begin(), these.end());
  NameSample missing;
  for (const std::string& name : those) {
    if (!present.contains(name)) missing.add(name);
  }
  return missing;
}

ImageSet open_sliced(const fs::path& source, const fs::path& saved, Labelling labelling) {
  return ImageSet(source, with_named_slices(list_source(source, saved, labelling))).with_slices();
}

}  // namespace

ImageSet ImageSet::open(const fs::path& source, const fs::path& saved) {
  return open_sliced(source, saved, Labelling::none);
}

ImageSet ImageSet::open_labelled(const fs::path& source, const fs::path& saved) {
  return open_sliced(source, saved, Labelling::all).with_labels();
}

ImageSet ImageSet::open_partly_labelled(const fs::path& source) {
  return open_sliced(source, {}, Labelling::some).with_labels();
}

ImageSet::ImageSet(fs::path source, Listing listing)
    : source_(std::move(source)),
      listing_(std::make_shared<Listing>(std::move(listing))),
      notes_(listing_->notes) {
  std::ranges::copy(listing_->annotation_notes, std::back_inserter(notes_));
  if (size() == 0) {
    throw InputError("{} holds no images; {}{}check the path", source_.string(),
                     fmt::join(notes_, "; "), notes_.empty() ? "" : "; or ");
  }
  plan_fetching();
}

ImageSet ImageSet::with_slices() const {
  std::optional<Listing> sliced = list_slices(*this);
  return sliced ? ImageSet(source_, std::move(*sliced)) : *this;
}

ImageSet ImageSet::without_slices() const {
  ImageSet same = *this;
  same.shows_slices_ = false;
  return same;
}

ImageSet ImageSet::whole_files() const {
  if (listing_->origins.empty()) return *this;
  std::set<int64_t> seen;
  std::vector<int64_t> firsts;
  for (int64_t image = 0; image < size(); ++image) {
    if (seen.insert(file_number(image)).second) firsts.push_back(image);
  }
  return subset(firsts).without_slices();
}

ImageSet ImageSet::with_labels() && {
  if (listing_->labels.classes().empty()) {
    label_by_folder();
  } else {
    const Labels labels = merge_unicode_forms(listing_->labels, notes_);
    classes_ = labels.classes();
    renumber(labels.numbers(), sorted_classes(classes_));
  }
  note_odd_classes(classes_, notes_);
  return std::move(*this);
}

void ImageSet::save_listing(const fs::path& file) const {
  const bool has_stamps = !listing_->folders.empty() || !listing_->shards.empty();
  if (has_stamps && !listing_->is_index && listing_->origins.empty())
    write_atomically(file, serialize(*listing_));
}

int64_t ImageSet::size() const {
  if (selection_) return std::ssize(*selection_);
  return tiles_ ? std::ssize(tiles_->all) : listing_->names.size();
}

Item ImageSet::item(int64_t image) const {
  return tiles_ ? tiles_->all.at(index(image)) : Item{index(image)};
}

int64_t ImageSet::file_number(int64_t image) const {
  return listing_->origins.empty() ? entry(image) : listing_->origins.at(entry(image)).file;
}

int ImageSet::slice(int64_t image) const {
  return listing_->origins.empty() || !shows_slices_ ? -1
                                                     : listing_->origins.at(entry(image)).slice;
}

const image::Volume& ImageSet::volume(int64_t image) const {
  static const image::Volume picture{.slices = 1};
  if (listing_->volumes.empty()) return picture;
  const auto found = listing_->volumes.find(listing_->origins.at(entry(image)).listed);
  return found == listing_->volumes.end() ? picture : found->second;
}

std::string ImageSet::position(int64_t image) const {
  const Item own = item(image);
  return (slice(image) < 0 ? "" : fmt::format("#z{:03}", slice(image))) +
         (own.is_tile() ? fmt::format("#x{}_y{}", own.window.left, own.window.top) : "");
}

std::optional<image::Tile> ImageSet::tile(int64_t image) const {
  const Item own = item(image);
  if (!own.is_tile()) return std::nullopt;
  const image::Window& scene = tiles_->scenes.at(own.entry);
  return image::Tile{own.window, scene.width, scene.height};
}

std::string ImageSet::name(int64_t image) const {
  return listing_->names[entry(image)] + position(image);
}

std::string_view ImageSet::group(int64_t image) const {
  const Labels& groups = listing_->groups;
  if (groups.numbers().empty()) return {};
  const std::string& name = groups.classes()[groups.numbers().at(entry(image))];
  return is_missing_label(name) ? std::string_view() : name;
}

ImageSet ImageSet::with_targets(std::shared_ptr<const Targets> targets,
                                const std::vector<std::string>& more_notes) const {
  ImageSet same = *this;
  same.targets_ = std::move(targets);
  for (const std::string& note : listing_->annotation_notes) std::erase(same.notes_, note);
  same.notes_.insert(same.notes_.end(), more_notes.begin(), more_notes.end());
  return same;
}

uint64_t ImageSet::fingerprint() const {
  Hasher hasher;
  hasher.add(std::to_string(listing_->names.hash()));
  if (selection_) hasher.add(bytes_of<int64_t>(*selection_));
  if (labels_) hasher.add(bytes_of<int32_t>(*labels_));
  if (tiles_) hasher.add(bytes_of<Item>(tiles_->all));
  for (const Origin& origin : listing_->origins) hasher.add(fmt::format("{} ", origin.slice));
  if (targets_) hasher.add(std::to_string(targets_->fingerprint()));
  return hasher.value();
}

void ImageSet::match_classes(const std::vector<std::string>& classes) {
  std::unordered_map<std::string, std::string_view> spellings;
  for (const std::string& name : classes) spellings.emplace(composed(name), name);
  for (const std::string& name : classes) spellings.emplace(class_key(name), name);
  for (std::string& name : classes_) {
    auto found = spellings.find(composed(name));
    if (found == spellings.end()) found = spellings.find(class_key(name));
    if (found != spellings.end()) name = found->second;
  }
  const NameSample unknown = missing_from(classes, classes_);
  const NameSample absent = missing_from(classes_, classes);
  if (unknown.count() > 0) {
    throw InputError("{} has classes that the training set lacks: {}{}{}; rename or remove them",
                     source_.string(), unknown.text(),
                     absent.count() > 0 ? "; only training has " : "", absent.text());
  }
  absent.note(notes_, "{} has no images of these classes: {}", source_.string());
  renumber(*labels_, classes);
}

ImageSet ImageSet::subset(std::span<const int64_t> images) const {
  auto entries = std::make_shared<std::vector<int64_t>>();
  for (const int64_t image : images) entries->push_back(index(image));
  ImageSet part = *this;
  part.selection_ = std::move(entries);
  return part;
}

void ImageSet::label_by_folder() {
  Labels labels;
  NameSample strays;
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
  if (labels.classes().size() > 1 && std::ranges::all_of(labels.classes(), is_split_name)) {
    throw InputError("{} holds the splits {}, which are not classes; name one of them, such as {}",
                     source_.string(), fmt::join(labels.classes(), ", "),
                     (source_ / labels.classes()[1]).string());
  }
  labels = merge_unicode_forms(labels, notes_);
  classes_ = labels.classes();
  std::vector<int32_t> numbers(size());
  for (size_t i = 0; i < kept.size(); ++i) numbers[kept[i]] = labels.numbers()[i];
  renumber(std::move(numbers), sorted_classes(classes_));
  strays.note(notes_, "left out {} outside the class folders: {}", strays.counted("image"));
  if (strays.count() > 0) *this = subset(kept);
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
