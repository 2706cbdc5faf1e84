// Matching two lists of paths that were written by different tools.

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/annotations/pairing.h"
#include "dataset/tables/csv.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

// `images_day1` and `labels_day1` are one folder.
std::string without_kind(std::string folder) {
  for (const std::string_view word : {"jpegimages", "images", "image", "imgs", "img", "labels",
                                      "label", "masks", "mask", "annotations"}) {
    if (const size_t at = folder.find(word); at != std::string::npos) folder.erase(at, word.size());
  }
  return folder;
}

struct Namesakes {
  std::vector<int64_t> images;
  std::vector<int64_t> files;
};

struct PathMatcher {
  const std::vector<PathKey>& images;
  const std::vector<PathKey>& files;
  std::vector<int64_t> partners;
  std::unordered_set<std::string_view> annotated_folders;

  // As val/1.txt is for train/1.jpg, if there are labels in a train/ too.
  bool is_of_another_folder(const PathKey& image, const PathKey& file) const {
    return !image.folders.empty() && !file.folders.empty() && image.folders[0] != file.folders[0] &&
           annotated_folders.contains(image.folders[0]);
  }

  // They agree in their first `depth` folders.
  void match(const Namesakes& all, size_t depth) {
    if (all.images.empty() || all.files.empty()) return;
    if (all.images.size() == 1 && all.files.size() == 1) {
      if (!is_of_another_folder(images[all.images[0]], files[all.files[0]]))
        partners[all.images[0]] = all.files[0];
      return;
    }
    std::map<std::string_view, Namesakes> by_folder;
    Namesakes rest;  // the files whose path ends here, and the images in no folder of the others
    for (const int64_t file : all.files) {
      const std::vector<std::string>& folders = files[file].folders;
      (depth < folders.size() ? by_folder[folders[depth]] : rest).files.push_back(file);
    }
    for (const int64_t image : all.images) {
      const std::vector<std::string>& folders = images[image].folders;
      const auto found = depth < folders.size() ? by_folder.find(folders[depth]) : by_folder.end();
      (found == by_folder.end() ? rest : found->second).images.push_back(image);
    }
    for (const auto& [folder, namesakes] : by_folder) match(namesakes, depth + 1);
    if (rest.images.size() == 1 && rest.files.size() == 1) match(rest, depth);
  }
};

}  // namespace

PathKey::PathKey(std::string_view path, bool keeps_extension) {
  constexpr size_t max_folders = 16;
  std::vector<std::string> parts = split_words(fold(percent_decode(path)), "/\\");
  if (parts.empty()) return;
  name = keeps_extension ? parts.back() : image::without_extension(parts.back()).native();
  for (auto part = parts.rbegin() + 1; part != parts.rend() && folders.size() < max_folders;
       ++part) {
    if (std::string own = without_kind(*part); !own.empty() && own != "." && own != "..")
      folders.push_back(std::move(own));
  }
}

std::vector<PathKey> path_keys(const ImageSet& images, bool keeps_extension) {
  std::vector<PathKey> keys;
  keys.reserve(images.size());
  for (int64_t image = 0; image < images.size(); ++image) {
    const fs::path file = images.file(image);
    keys.emplace_back(file.empty() ? images.name(image) : absolute_path(file).native(),
                      keeps_extension);
  }
  return keys;
}

std::vector<int64_t> pair_paths(const std::vector<PathKey>& images,
                                const std::vector<PathKey>& files) {
  PathMatcher matcher{images, files, std::vector<int64_t>(images.size(), -1)};
  std::unordered_map<std::string_view, Namesakes> by_name;
  for (int64_t file = 0; file < std::ssize(files); ++file) {
    by_name[files[file].name].files.push_back(file);
    if (!files[file].folders.empty()) matcher.annotated_folders.insert(files[file].folders[0]);
  }
  for (int64_t image = 0; image < std::ssize(images); ++image) {
    if (const auto found = by_name.find(images[image].name); found != by_name.end())
      found->second.images.push_back(image);
  }
  for (const auto& [name, namesakes] : by_name) matcher.match(namesakes, 0);
  return std::move(matcher.partners);
}

}  // namespace swav::dataset
