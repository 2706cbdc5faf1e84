#include "dataset/splits.h"

#include <map>
#include <set>

#include <fmt/ranges.h>

#include "base/error.h"
#include "dataset/listing.h"
#include "dataset/sources/storage.h"

namespace swav::dataset {
namespace {

bool has_word(const std::string& folder, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(split_words(lowercase(folder), " _-0123456789"),
                             [&](const std::string& word) { return is_one_of(word, words); });
}

bool is_for_training(const std::string& folder) { return has_word(folder, {"train", "training"}); }

// A path or a pattern for all those folders, if they are equally deep.
fs::path pattern_for(const std::set<fs::path>& folders) {
  std::vector<std::string> parts(folders.begin()->begin(), folders.begin()->end());
  for (const fs::path& folder : folders) {
    const std::vector<std::string> own(folder.begin(), folder.end());
    if (own.size() != parts.size()) continue;
    for (size_t i = 0; i + 1 < parts.size(); ++i) {
      if (own[i] != parts[i]) parts[i] = "*";
    }
  }
  return fmt::to_string(fmt::join(parts, "/"));
}

}  // namespace

bool is_split_name(const std::string& folder) {
  return is_for_training(folder) ||
         has_word(folder, {"val", "valid", "validation", "dev", "eval", "test", "testing"});
}

void require_one_split(const ImageSet& images) {
  const Listing& listing = images.listing();
  if (!listing.members.empty() || !storage::is_folder(images.source())) return;
  std::map<fs::path, int64_t> counts;
  listing.names.for_each(
      [&](int64_t /*image*/, const std::string& name) { ++counts[fs::path(name).parent_path()]; });
  std::set<fs::path> for_training;
  std::set<std::string> others;
  int64_t in_splits = 0;
  for (const auto& [folder, count] : counts) {
    fs::path split;
    for (const fs::path& part : folder) {
      split /= part;
      if (!is_split_name(part)) continue;
      if (is_for_training(part)) {
        for_training.insert(split);
      } else {
        others.insert(part);
      }
      in_splits += count;
      break;
    }
  }
  // Among many classes, some may be trains and test tubes.
  if (for_training.empty() || others.empty() || 10 * in_splits < 9 * listing.names.size()) return;
  throw InputError(
      "{} holds a training split and also {}, which a model must not learn from; give `{}`, or "
      "name the splits that you want with a pattern like `{{train,val}}`",
      images.source().string(), fmt::join(others, " and "),
      (images.source() / pattern_for(for_training)).string());
}

}  // namespace swav::dataset
