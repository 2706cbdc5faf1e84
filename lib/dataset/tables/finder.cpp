// Finding the images of a table whose paths do not lead to them.

#include <algorithm>
#include <map>
#include <ranges>

#include "base/hash.h"
#include "base/text.h"
#include "base/unicode.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/dialect.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int levels_searched = 2;

std::string_view without_extension(std::string_view name) {
  return image::format_of_name(name)
             ? name.substr(0, image::without_extension(name).native().size())
             : name;
}

// Such an entry gives its own folder, so it is ignored in choosing one.
bool is_whole_path(std::string_view name, std::string_view entry) {
  return name == entry && contains(entry, '/');
}

bool mentions_image(std::string_view text) {
  return std::ranges::any_of(split_words(text, " \t,;:|/"), [](const std::string& word) {
    return image::format_of_name(word) != nullptr;
  });
}

}  // namespace

Finder::Finder(const fs::path& table) : table_name_(lowercase(table.stem().native())) {
  add_folder(table.parent_path(), "", levels_searched);
  std::ranges::sort(keys_);
}

void Finder::add_folder(const fs::path& folder, const std::string& prefix, int levels) {
  for (const auto& [file, kind, is_link] : storage::list(folder).entries) {
    const bool is_folder = kind == storage::Kind::folder;
    if (is_junk(file, is_folder)) continue;
    if (is_folder) folders_.insert(file);
    if (is_folder && levels > 0) add_folder(folder / file, prefix + file + '/', levels - 1);
    if (is_folder || !image::format_of_name(file)) continue;
    const std::string stem = composed(without_extension(prefix + file));
    for (size_t start = 0;; ++start) {
      keys_.emplace_back(hash(std::string_view(stem).substr(start)), names_.size());
      start = stem.find('/', start);
      if (start == std::string::npos) break;
    }
    names_.append(prefix + file);
  }
}

// By the part of the name that the entry leaves out.
int Finder::rank_of(std::string_view name, std::string_view entry) const {
  for (auto parts = std::ranges::count(entry, '/'); parts >= 0; --parts) {
    const size_t slash = name.rfind('/');
    if (slash == std::string_view::npos) return INT32_MAX;
    name = name.substr(0, slash);
  }
  std::string folder = lowercase(name);
  std::ranges::replace_if(folder, [](char c) { return c < 'a' || c > 'z'; }, ' ');
  int shared = 0;
  bool says_images = false;
  for (const auto part : std::views::split(folder, ' ')) {
    const std::string_view word(part.begin(), part.end());
    shared += word.size() > 2 && contains(table_name_, word);
    says_images |= word.starts_with("im");
  }
  return 2 * shared + says_images;
}

void Finder::choose_folders(const std::vector<std::string>& entries) {
  std::map<int, std::set<std::string_view>> held;  // by rank
  size_t most = 0;
  for (const std::string& entry : entries) {
    for (const std::string& name : find(entry)) {
      if (is_whole_path(name, local_end(entry))) continue;
      auto& own = held[rank_of(name, local_end(entry))];
      own.insert(entry);
      most = std::max(most, own.size());
    }
  }
  for (const auto& [rank, own] : held) {
    if (2 * own.size() >= most) chosen_rank_ = rank;
  }
}

bool Finder::has(std::string_view entry) const {
  return std::ranges::binary_search(keys_, hash(composed(without_extension(entry))), {},
                                    &std::pair<uint64_t, int64_t>::first);
}

// The longest end of a path or a URL that is here. An upload's name may start with 8 hex digits.
std::string Finder::local_end(std::string_view entry) const {
  if (!image::format_of_name(entry) || entry.size() > max_path_bytes || has(entry) ||
      mentions_image(entry.substr(0, entry.rfind('/') + 1)))
    return std::string(entry);
  for (const std::string& path : {std::string(entry), percent_decode(entry)}) {
    for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
      end = path.find_first_of("/=", start);
      std::string rest = path.substr(end + 1);
      // cat/1.jpg is not dog/1.jpg.
      if (end != std::string::npos && folders_.contains(path.substr(start, end - start))) continue;
      if (has(rest)) return rest;
      if (rest.find_first_not_of("0123456789abcdef") == 8 && rest[8] == '-' && has(rest.substr(9)))
        return rest.substr(9);
    }
  }
  return std::string(entry);
}

std::vector<std::string> Finder::find(std::string_view written) const {
  const std::string entry = local_end(written);
  const std::string_view stem = without_extension(entry);
  std::vector<std::string> found;
  for (const auto& [key, index] : std::ranges::equal_range(keys_, hash(composed(stem)), {},
                                                           &std::pair<uint64_t, int64_t>::first)) {
    std::string name = names_[index];
    if (name.ends_with(entry.substr(stem.size())) &&
        (chosen_rank_ < 0 || is_whole_path(name, entry) || rank_of(name, entry) == chosen_rank_)) {
      found.push_back(std::move(name));
    }
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace swav::dataset
