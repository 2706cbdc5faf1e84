// Pascal VOC's lists of images.

#include "base/text.h"
#include "base/url.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/source.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/csv.h"

namespace swav::dataset {
namespace {

fs::path voc_root(const fs::path& list) {
  return absolute_path(list).lexically_normal().parent_path().parent_path().parent_path();
}

}  // namespace

bool is_voc_list(const fs::path& file) {
  if (absolute_path(file).lexically_normal().parent_path().parent_path().filename() !=
          "ImageSets" ||
      !storage::is_file(file) || !storage::is_folder(voc_root(file) / "JPEGImages"))
    return false;
  // One of paths is an ordinary list.
  return !contains(LineReader(file).next().value_or(""), '/');
}

std::pair<std::string, std::string> split_voc_line(std::string_view line) {
  line = trim(line);
  const size_t gap = line.find_last_of(" \t");
  const std::string_view last = gap == std::string_view::npos ? "" : line.substr(gap + 1);
  if (!is_one_of(last, {"1", "0", "-1"})) return {std::string(line), ""};
  return {std::string(trim(line.substr(0, gap))), std::string(last)};
}

Listing list_voc(const fs::path& list) {
  Listing listing{.base = voc_root(list) / "JPEGImages"};
  const NameList files = list_folder(listing.base).images.names;
  std::unordered_map<std::string, int64_t> by_stem;
  for (int64_t i = 0; i < files.size(); ++i) {
    by_stem.emplace(files[i], i);
    by_stem.emplace(fs::path(files[i]).replace_extension(), i);
  }
  NameSample missing;
  LineReader lines(list);
  while (const auto line = lines.next()) {
    const auto found = by_stem.find(std::string(trim(*line)));
    const std::string stem = found == by_stem.end() ? split_voc_line(*line).first : found->first;
    if (by_stem.contains(stem)) {
      listing.names.append(files[by_stem.at(stem)]);
    } else if (!stem.empty()) {
      missing.add(stem);
    }
  }
  missing.note(listing.notes, "left out {} of {} with no image in JPEGImages: {}",
               missing.counted("line"), list.string());
  return listing;
}

}  // namespace swav::dataset
