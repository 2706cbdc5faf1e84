#include "dataset/pairing.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/unicode.h"
#include "dataset/folder.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

struct Stem {
  std::string way;
  std::string folder;  // the last of the way
  std::string text;

  explicit Stem(const fs::path& name)
      : way(fold(name.parent_path().native())),
        folder(fold(name.parent_path().filename().native())),
        text(fold(name.stem().native())) {}
};

// None, and the last one or two words that many stems end in. Cityscapes has several masks for an
// image, of which that with its ids comes first.
std::vector<std::string> common_suffixes(const std::vector<Stem>& stems) {
  std::map<std::string, size_t> counts;
  for (const Stem& stem : stems) {
    size_t at = stem.text.size();
    for (int words = 0; words < 2 && at > 0; ++words) {
      at = stem.text.find_last_of("_-. ", at - 1);
      if (at == std::string::npos ||
          std::isalpha(static_cast<unsigned char>(stem.text[at + 1])) == 0)
        break;
      ++counts[stem.text.substr(at)];
    }
  }
  std::vector<std::string> suffixes = {""};
  for (const auto& [suffix, count] : counts) {
    if (5 * count >= stems.size())
      suffixes.insert(suffix.ends_with("labelids") ? suffixes.begin() : suffixes.end(), suffix);
  }
  return suffixes;
}

std::vector<int64_t> pair_with(const std::vector<Stem>& images, const std::string& image_suffix,
                               const std::vector<Stem>& files, const std::string& file_suffix,
                               const std::function<bool(int64_t, int64_t)>& is_same) {
  const auto key = [](const Stem& stem, const std::string& suffix) {
    return stem.text.substr(0, stem.text.size() - suffix.size());
  };
  std::unordered_map<std::string, std::vector<int64_t>> by_key;
  for (int64_t file = 0; file < std::ssize(files); ++file) {
    if (!files[file].text.ends_with(file_suffix)) continue;
    by_key[key(files[file], file_suffix)].push_back(file);
    by_key['/' + files[file].way + '/' + key(files[file], file_suffix)].push_back(file);
    by_key[files[file].folder + '/' + key(files[file], file_suffix)].push_back(file);
  }
  std::unordered_map<std::string_view, int> repeats;
  for (const Stem& stem : images) ++repeats[stem.text];
  std::vector<int64_t> partners(images.size(), -1);
  for (int64_t image = 0; image < std::ssize(images); ++image) {
    const Stem& stem = images[image];
    if (!stem.text.ends_with(image_suffix)) continue;
    auto found = by_key.find(key(stem, image_suffix));
    if (found != by_key.end() && (found->second.size() > 1 || repeats[stem.text] > 1)) {
      const std::string ending = '/' + found->first;
      found = by_key.find('/' + stem.way + ending);
      if (found == by_key.end()) found = by_key.find(stem.folder + ending);
    }
    if (found != by_key.end() && found->second.size() == 1 && !is_same(image, found->second[0]))
      partners[image] = found->second[0];
  }
  return partners;
}

}  // namespace

std::vector<std::string> files_below(const fs::path& folder, std::string_view extensions) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    std::error_code dangling;
    const bool is_folder = entry->is_directory(dangling);
    if (is_litter(entry->path().filename().native(), is_folder)) {
      entry.disable_recursion_pending();
    } else if (!is_folder && image::has_extension(entry->path().native(), extensions)) {
      names.push_back(entry->path().lexically_relative(folder));
    }
  }
  if (error)
    throw InputError("cannot list {}: {}; check the path and its permissions", folder.string(),
                     error.message());
  std::ranges::sort(names);
  return names;
}

Pairing pair_by_stem(const ImageSet& images, const fs::path& folder,
                     const std::vector<std::string>& files, std::string_view noun) {
  std::vector<Stem> image_stems;
  image_stems.reserve(images.size());
  for (int64_t image = 0; image < images.size(); ++image)
    image_stems.emplace_back(images.name(image));
  const std::vector<Stem> file_stems(files.begin(), files.end());
  const auto is_same = [&](int64_t image, int64_t file) {
    std::error_code absent;
    return fs::path(files[file]).filename() == images.file(image).filename() &&
           fs::equivalent(images.file(image), folder / files[file], absent);
  };
  Pairing best;
  int64_t most = 0;
  for (const std::string& image_suffix : common_suffixes(image_stems)) {
    for (const std::string& file_suffix : common_suffixes(file_stems)) {
      std::vector<int64_t> partners =
          pair_with(image_stems, image_suffix, file_stems, file_suffix, is_same);
      const int64_t paired = images.size() - std::ranges::count(partners, -1);
      if (paired > most) best.files = std::move(partners);
      most = std::max(most, paired);
    }
  }
  if (most == 0) {
    throw InputError("no {} in {} has the name of an image of {}, such as {}{}; check both paths",
                     noun, folder.string(), images.source().string(), images.name(0),
                     files.empty() ? "" : ": it has names such as " + files[0]);
  }
  std::vector<bool> is_used(files.size());
  Examples lone_images;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (best.files[image] < 0) lone_images.add(images.name(image));
    if (best.files[image] >= 0) is_used[best.files[image]] = true;
  }
  Examples lone_files;
  for (size_t file = 0; file < files.size(); ++file) {
    if (!is_used[file]) lone_files.add(files[file]);
  }
  if (lone_images.count() > 0)
    best.notes.push_back(fmt::format("found no {} for {}: {}", noun,
                                     count_of(lone_images.count(), "image"), lone_images.text()));
  if (lone_files.count() > 0)
    best.notes.push_back(fmt::format("left out {} with no image in {}: {}",
                                     count_of(lone_files.count(), noun), images.source().string(),
                                     lone_files.text()));
  return best;
}

std::vector<fs::path> places_beside(const ImageSet& images,
                                    std::span<const std::string_view> names) {
  std::error_code absent;
  fs::path folder =
      fs::is_directory(images.source(), absent) ? images.source() : images.file(0).parent_path();
  folder = (fs::absolute(folder, absent) / "").lexically_normal().parent_path();
  const std::string last = folder.filename();
  const std::string before = lowercase(folder.parent_path().filename().native());
  const auto holds_images = [](std::string_view word) {
    return word.find("image") != std::string_view::npos ||
           word.find("img") != std::string_view::npos;
  };
  std::vector<fs::path> places;
  for (const std::string_view name : names) {
    places.push_back(folder.parent_path() / fmt::format("{}{}", last, name));
    places.push_back(folder.parent_path() / fmt::format("{}_{}", last, name));
    if (holds_images(lowercase(last))) places.push_back(folder.parent_path() / name);
    if (holds_images(before)) places.push_back(folder.parent_path().parent_path() / name / last);
  }
  std::erase_if(places, [&](const fs::path& place) { return !fs::is_directory(place, absent); });
  return places;
}

}  // namespace swav::dataset
