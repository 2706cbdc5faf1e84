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
#include "dataset/labels.h"
#include "dataset/source.h"
#include "image/decode.h"

namespace swav::dataset {
namespace {

Examples missing_from(const std::vector<std::string>& these,
                      const std::vector<std::string>& those) {
  const std::set<std::string_view> present(these.begin(), these.end());
  Examples missing;
  for (const std::string& name : those) {
    if (!present.contains(name)) missing.add(name);
  }
  return missing;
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
    const Labels labels = merge_unicode_forms(listing_->labels, notes_);
    classes_ = labels.classes();
    renumber(labels.numbers(), sorted_classes(classes_));
  }
  note_odd_classes(classes_, notes_);
}

void ImageSet::save_listing(const fs::path& file) const {
  const bool has_stamps = !listing_->folders.empty() || !listing_->shards.empty();
  if (has_stamps && !listing_->is_index) write_atomically(file, serialize(*listing_));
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

uint64_t ImageSet::stamp(int64_t image) const {
  if (listing_->members.empty()) {
    const std::string own =
        name(image);  // Joining paths would take as long as the system's answer.
    return file_stamp(
        own.starts_with('/') || listing_->base.empty() ? own : listing_->base.native() + '/' + own);
  }
  const Member& member = listing_->members.at(entry(image));
  return file_stamp(listing_->base / listing_->shards[member.shard].name) + member.offset;
}

uint64_t ImageSet::fingerprint() const {
  Hasher hasher;
  hasher.add(std::to_string(listing_->names.hash()));
  if (selection_) hasher.add(bytes_of<int64_t>(*selection_));
  if (labels_) hasher.add(bytes_of<int32_t>(*labels_));
  return hasher.value();
}

void ImageSet::match_classes(const std::vector<std::string>& classes) {
  std::unordered_map<std::string, std::string_view> spellings;
  for (const std::string& name : classes) spellings.emplace(composed(name), name);
  for (std::string& name : classes_) {
    if (const auto found = spellings.find(composed(name)); found != spellings.end())
      name = found->second;
  }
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
  labels = merge_unicode_forms(labels, notes_);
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
