#include "dataset/annotations/pairing.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "base/url.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/storage.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// None, and the last one or two words that many stems end in. Cityscapes has several masks for an
// image, of which that with its ids comes first.
std::vector<std::string> common_suffixes(const std::vector<PathKey>& stems) {
  std::map<std::string, size_t> counts;
  for (const PathKey& stem : stems) {
    size_t at = stem.name.size();
    for (int words = 0; words < 2 && at > 0; ++words) {
      at = stem.name.find_last_of("_-. ", at - 1);
      if (at == std::string::npos) break;
      const bool is_first_channel = stem.name.substr(at) == "_0000";  // as nnU-Net names it
      if (std::isalpha(static_cast<unsigned char>(stem.name[at + 1])) == 0 && !is_first_channel)
        break;
      ++counts[stem.name.substr(at)];
    }
  }
  std::vector<std::string> suffixes = {""};
  for (const auto& [suffix, count] : counts) {
    if (10 * count >= stems.size())
      suffixes.insert(suffix.ends_with("labelids") ? suffixes.begin() : suffixes.end(), suffix);
  }
  return suffixes;
}

// The others get `no_name`, which no file can have.
std::vector<PathKey> without_suffix(std::vector<PathKey> stems, const std::string& suffix,
                                    std::string_view no_name) {
  for (PathKey& stem : stems) {
    stem.name = stem.name.ends_with(suffix) ? stem.name.substr(0, stem.name.size() - suffix.size())
                                            : no_name;
  }
  return stems;
}

// The first of each stem. An image gives way to a mask that lies beside it with another extension.
std::vector<std::string> one_of_each_stem(const std::vector<std::string>& listed,
                                          const fs::path& folder, const ImageSet& images) {
  const auto plain = [](const fs::path& file) {
    return absolute_path(file).lexically_normal().string();
  };
  std::set<std::string> image_files;  // They are listed only if a stem repeats.
  const auto is_image = [&](const std::string& name) {
    if (image_files.empty()) {
      for (int64_t image = 0; image < images.size(); ++image) {
        const fs::path file = images.file(image);
        image_files.insert(file.empty() ? "" : plain(file));
      }
    }
    return image_files.contains(plain(folder / name));
  };
  std::vector<std::string> names;
  std::map<fs::path, size_t> places;
  for (const std::string& name : listed) {
    const auto [place, is_new] = places.emplace(image::without_extension(name), names.size());
    if (is_new) {
      names.push_back(name);
    } else if (is_image(names[place->second])) {
      names[place->second] = name;
    }
  }
  return names;
}

// The files of one place, and its images.
class FolderPairing {
 public:
  FolderPairing(const ImageSet& images, fs::path folder, const std::vector<std::string>& listed)
      : images_(images),
        folder_(std::move(folder)),
        names_(one_of_each_stem(listed, folder_, images)),
        image_stems_(path_keys(images, /*keeps_extension=*/false)) {
    for (const std::string& name : names_)
      file_stems_.emplace_back(name, /*keeps_extension=*/false);
  }

  const std::vector<std::string>& names() const { return names_; }

  // By the suffixes that pair most images.
  std::vector<int64_t> best(std::string_view noun) const {
    std::vector<int64_t> chosen(images_.size(), -1);
    std::array<std::string, 2> suffixes;
    const std::vector<std::string> of_files = common_suffixes(file_stems_);
    for (const std::string& of_image : common_suffixes(image_stems_)) {
      for (const std::string& of_file : of_files) {
        std::vector<int64_t> partners = pair_by(of_image, of_file);
        if (std::ranges::count(partners, -1) >= std::ranges::count(chosen, -1)) continue;
        chosen = std::move(partners);
        suffixes = {of_image, of_file};
      }
    }
    refuse_namesakes(chosen, suffixes, noun);
    if (suffixes[1].empty() || suffixes[1].ends_with("labelids")) return chosen;
    for (const std::string& other : of_files) {
      const std::vector<int64_t> rivals = pair_by(suffixes[0], other);
      for (int64_t image = 0; image < images_.size(); ++image) {
        if (std::min(chosen[image], rivals[image]) >= 0 && chosen[image] != rivals[image])
          refuse_several(image, chosen[image], rivals[image], noun);
      }
    }
    return chosen;
  }

 private:
  std::vector<int64_t> pair_by(const std::string& of_image, const std::string& of_file) const {
    std::vector<int64_t> partners = pair_paths(without_suffix(image_stems_, of_image, "/image"),
                                               without_suffix(file_stems_, of_file, "/file"));
    for (int64_t image = 0; image < images_.size(); ++image) {
      const fs::path own = images_.file(image);
      if (int64_t& file = partners[image]; file >= 0 &&
                                           fs::path(names_[file]).filename() == own.filename() &&
                                           storage::is_same_file(own, folder_ / names_[file]))
        file = -1;
    }
    return partners;
  }

  // Such as a folder of masks for each class.
  void refuse_namesakes(const std::vector<int64_t>& chosen,
                        const std::array<std::string, 2>& suffixes, std::string_view noun) const {
    std::multimap<std::string, int64_t> unused;
    std::set<std::string> folders;
    const std::set<int64_t> used(chosen.begin(), chosen.end());
    for (int64_t file = 0;
         const PathKey& stem : without_suffix(file_stems_, suffixes[1], "/file")) {
      if (!used.contains(file)) unused.emplace(stem.name, file);
      if (!stem.folders.empty()) folders.insert(stem.folders[0]);
      ++file;
    }
    const std::vector<PathKey> stems = without_suffix(image_stems_, suffixes[0], "/image");
    for (int64_t image = 0; image < images_.size(); ++image) {
      const PathKey& stem = stems[image];
      if (chosen[image] >= 0 || (!stem.folders.empty() && folders.contains(stem.folders[0])))
        continue;
      const auto [first, end] = unused.equal_range(stem.name);
      if (first != end && std::next(first) != end)
        refuse_several(image, first->second, std::next(first)->second, noun);
    }
  }

  [[noreturn]] void refuse_several(int64_t image, int64_t one, int64_t other,
                                   std::string_view noun) const {
    throw InputError(
        "{0} has several {1}s, such as {2} and {3}; join them into one {1} for each image, or give "
        "a folder with one kind in place of {4}",
        images_.name(image), noun, names_[one], names_[other], folder_.string());
  }

  const ImageSet& images_;
  fs::path folder_;
  std::vector<std::string> names_;
  std::vector<PathKey> file_stems_;
  std::vector<PathKey> image_stems_;
};

// Beside the folder, or beside the `images` above it.
std::vector<fs::path> usual_places(const fs::path& folder,
                                   std::span<const std::string_view> names) {
  std::vector<fs::path> places;
  for (const std::string_view name : names) {
    if (name.empty()) {
      places.push_back(folder);
      continue;
    }
    const std::string last = folder.filename();
    places.push_back(folder.parent_path() / fmt::format("{}{}", last, name));
    places.push_back(folder.parent_path() / fmt::format("{}_{}", last, name));
    // As labelsTr is for imagesTr.
    if (constexpr std::string_view own = "images"; last.starts_with(own))
      places.push_back(folder.parent_path() / fmt::format("{}{}", name, last.substr(own.size())));
    fs::path outer = folder;
    for (int level = 0; level < 4; ++level, outer = outer.parent_path()) {
      const std::string word = lowercase(outer.filename().native());
      if (!contains(word, "image") && !contains(word, "img")) continue;
      places.push_back(outer.parent_path() / name);
      if (level > 0) places.back() /= folder.lexically_relative(outer);
      break;
    }
  }
  return places;
}

}  // namespace

std::vector<std::string> files_below(const fs::path& folder, std::string_view extensions) {
  std::vector<std::string> names;
  for (std::vector<std::string> prefixes = {""}; !prefixes.empty();) {
    const std::string prefix = prefixes.back();
    prefixes.pop_back();
    const auto [entries, error] = storage::list(prefix.empty() ? folder : folder / prefix);
    if (error) storage::throw_list_error(folder, error);
    for (const auto& [name, kind, is_link] : entries) {
      const bool is_folder = kind == storage::Kind::folder;
      if (is_junk(name, is_folder)) continue;
      if (is_folder && !is_link) prefixes.push_back(prefix + name + '/');
      if (!is_folder && image::has_extension(name, extensions)) names.push_back(prefix + name);
    }
  }
  std::ranges::sort(names);
  return names;
}

Place place_of_all(const ImageSet& images, fs::path folder) {
  Place place{std::move(folder), std::vector<int64_t>(images.size())};
  std::iota(place.images.begin(), place.images.end(), 0);
  return place;
}

std::vector<Place> places_beside(const ImageSet& images, std::span<const std::string_view> names,
                                 const std::function<bool(const fs::path&)>& has_files) {
  const auto place_for = [&](const fs::path& folder, bool may_be_own) {
    const fs::path plain = (absolute_path(folder) / "").lexically_normal().parent_path();
    for (const fs::path& place : usual_places(plain, names)) {
      if ((may_be_own || place != plain) && storage::is_folder(place) && has_files(place))
        return place;
    }
    return fs::path();
  };
  if (images.file(0).empty()) return {};
  if (storage::is_folder(images.source())) {
    if (const fs::path place = place_for(images.source(), /*may_be_own=*/false); !place.empty())
      return {place_of_all(images, place)};
  }
  std::map<fs::path, std::vector<int64_t>> by_folder;
  for (int64_t image = 0; image < images.size(); ++image)
    by_folder[images.file(image).parent_path()].push_back(image);
  std::vector<Place> places;
  for (auto& [folder, own] : by_folder) {
    if (const fs::path place = place_for(folder, /*may_be_own=*/true); !place.empty())
      places.push_back({place, std::move(own)});
  }
  return places;
}

Pairing pair_files(const ImageSet& images, const std::vector<Place>& places,
                   const std::function<std::vector<std::string>(const fs::path&)>& list,
                   std::string_view noun) {
  Pairing all{.files = std::vector<fs::path>(images.size())};
  std::map<fs::path, std::string> unused;  // with its name in its place
  for (const Place& place : places) {
    const ImageSet own = images.subset(place.images);
    const FolderPairing pairing(own, place.folder, list(place.folder));
    const fs::path folder = absolute_path(place.folder);
    for (const std::string& name : pairing.names()) unused.emplace(folder / name, name);
    for (size_t i = 0; const int64_t file : pairing.best(noun)) {
      if (file >= 0) all.files[place.images[i]] = folder / pairing.names()[file];
      ++i;
    }
  }
  NameSample lone_images;
  for (int64_t image = 0; image < images.size(); ++image) {
    if (all.files[image].empty()) lone_images.add(images.name(image));
    unused.erase(all.files[image]);
  }
  if (lone_images.count() == images.size()) {
    const std::string folder = places.at(0).folder.string();
    if (unused.empty()) throw NothingPairs("{} has no {}s; check the path", folder, noun);
    throw NothingPairs(
        "no {} in {} has the name of an image of {}, such as {}: it has names such as {}; check "
        "both paths",
        noun, folder, images.source().string(), images.name(0), unused.begin()->second);
  }
  NameSample lone_files;
  for (const auto& [file, name] : unused) {
    all.lone_files.push_back(file);
    lone_files.add(name);
  }
  lone_images.note(all.notes, "found no {} for {}: {}", noun, lone_images.counted("image"));
  // A list of images, such as one split, is not meant to use every file.
  if (lone_images.count() > 0 || storage::is_folder(images.source()))
    lone_files.note(all.notes, "left out {} with no image in {}: {}", lone_files.counted(noun),
                    images.source().string());
  return all;
}

}  // namespace swav::dataset
