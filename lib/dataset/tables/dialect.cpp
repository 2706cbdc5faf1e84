#include "dataset/tables/dialect.h"

#include <algorithm>
#include <regex>
#include <set>
#include <tuple>

#include "base/text.h"
#include "base/url.h"
#include "dataset/sources/storage.h"
#include "dataset/sources/tar.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr size_t max_path_column = 32;
constexpr size_t sampled_line_bytes = 1 << 16;

// The entries of one column in the first lines.
using Column = std::vector<std::string>;

struct Layout {
  char delimiter;
  std::vector<Column> columns;
};

Layout split_lines(const std::vector<std::string>& lines, char delimiter) {
  Layout layout{delimiter, {}};
  Fields fields;
  for (const std::string_view line : lines) {
    if (!split_fields(line.substr(0, sampled_line_bytes), delimiter, fields)) continue;
    const size_t count = std::min(fields.size(), max_path_column + 1);
    layout.columns.resize(std::max(layout.columns.size(), count));
    for (size_t i = 0; i < count; ++i) layout.columns[i].push_back(fields[i]);
  }
  return layout;
}

Column tidied(Column column, const Dialect& dialect) {
  for (std::string& path : column) dialect.tidy(path);
  return column;
}

bool has_image_name(const std::string& path) {
  return image::format_of_name(split_slice(path).first) && !path.starts_with('#');
}

// Greater is better, and all zeros is no sign of a path.
using Score = std::tuple<int, int, int>;

// Files that exist, then names that merely look right.
Score score_paths(const Dialect& dialect, const Column& column) {
  int found = 0;
  int named = 0;
  for (const std::string& path : tidied(column, dialect)) {
    const bool exists = dialect.finds(path);
    found += exists;
    // A query does not take in the columns after it.
    const bool is_one_url =
        is_url(path) && path.find_first_of(",;|\t ", path.find('?')) == std::string::npos;
    const std::string name = is_one_url ? without_secrets(path) : path;
    named += !exists && (has_image_name(name) || has_shard_name(name));
  }
  return {found, named, 0};
}

// Labels and row numbers can pass for the ids of numbered images, so titles count too.
Score score_ids(const Dialect& dialect, const Column& column, const Finder& finder) {
  std::set<std::string> found;
  std::string title;
  for (const std::string& entry : tidied(column, dialect)) {
    if (!finder.find(entry).empty()) found.insert(entry);
    if (found.empty()) title = lowercase(entry);
  }
  if (found.empty()) return {};
  const auto says = [&](std::string_view word) { return contains(title, word); };
  int score = 1 + (says("id") || says("name"));
  if (says("image") || says("img") || says("file") || has_image_name(*found.begin())) score = 3;
  if (is_index_title(title) && found.size() < column.size()) score = 0;
  return {2 * found.size() >= column.size(), score, found.size()};
}

// The best reading so far.
struct Choice {
  void consider(const Layout& layout, const std::vector<Dialect>& spellings, size_t paths,
                auto score_of) {
    const size_t min_columns = layout.delimiter == whole_line ? paths : 2;
    if (layout.columns.size() < min_columns) return;
    for (size_t column = 0; column < layout.columns.size(); ++column) {
      for (const Dialect& spelling : spellings) {
        const Score own = score_of(spelling, layout.columns[column]);
        if (own <= score) continue;
        score = own;
        entries = tidied(layout.columns[column], spelling);
        dialect = spelling;
        dialect.delimiter = layout.delimiter;
        dialect.path_columns = {column};
        if (paths > 1) add_second_column(layout, score_of);
      }
    }
  }

  void add_second_column(const Layout& layout, auto score_of) {
    const size_t first = dialect.path_columns[0];
    size_t second = first + 1;
    Score best;
    for (size_t column = 0; column < layout.columns.size(); ++column) {
      const Score own = column == first ? Score() : score_of(dialect, layout.columns[column]);
      if (own > best) std::tie(best, second) = std::pair(own, column);
    }
    dialect.path_columns = {std::min(first, second), std::max(first, second)};
  }

  Dialect dialect;
  Score score = {};
  Column entries = {};
};

bool lists_shards(const Choice& choice) {
  return std::ranges::none_of(choice.entries, has_image_name) &&
         std::ranges::any_of(choice.entries, [&](const std::string& path) {
           if (!choice.dialect.finds(path))
             return has_shard_name(without_secrets(path)) && !path.starts_with('#');
           const std::string start = storage::read_start(choice.dialect.base / path);
           return has_shard_name(path) || is_tar(start) || !compressor_of(start, path).empty();
         });
}

}  // namespace

void Dialect::tidy(std::string& path) const {
  if (has_windows_slashes) std::ranges::replace(path, '\\', '/');
  if (path.size() > max_path_bytes) return;
  while (path.starts_with("./")) path.erase(0, 2);
  if (path.starts_with("~/") && !finds(path)) path = expand_home(path);

  const auto is_plain = [](unsigned char c) { return c < 128 && c != '\'' && c != '\n'; };
  if (std::ranges::all_of(path, is_plain)) return;
  std::string with_returns = without_guards(path);
  std::ranges::replace(with_returns, '\n', '\r');
  for (const std::string& other :
       {composed(path), decomposed(path), without_guards(path), with_returns}) {
    if (other == path) continue;
    if (finds(path)) return;
    if (finds(other)) path = other;
  }
}

bool Dialect::finds(const std::string& path) const {
  // A URL is not asked for, since an export's rows often have those of files that are here.
  if (path.size() > max_path_bytes || is_url(path)) return false;
  if (storage::is_file(base / path)) return true;
  const std::string whole = path.substr(0, names_tile(path) ? path.rfind('#') : path.size());
  const std::string_view file = split_slice(whole).first;
  return file != path && storage::is_file(base / file);
}

bool names_tile(const std::string& path) {
  static const std::regex position(R"(#x\d{1,9}_y\d{1,9})");
  const size_t mark = path.rfind('#');
  return mark != std::string::npos && std::regex_match(path.substr(mark), position);
}

Dialect best_dialect(const fs::path& file, const std::vector<std::string>& lines, size_t paths) {
  const bool has_backslashes =
      std::ranges::any_of(lines, [](const std::string& line) { return contains(line, '\\'); });
  const auto spellings = [&](const std::vector<fs::path>& bases) {
    std::vector<Dialect> all;
    for (const fs::path& base : bases) {
      all.push_back({.base = base});
      if (has_backslashes) all.push_back({.base = base, .has_windows_slashes = true});
    }
    return all;
  };
  std::vector<Layout> layouts;
  for (const char delimiter : {whole_line, ',', '\t', ';', '|', last_space, ' '}) {
    if (delimiter != last_space || paths == 1) layouts.push_back(split_lines(lines, delimiter));
  }

  Choice plain{{.path_columns = {0, 1}, .base = file.parent_path()}};
  plain.dialect.path_columns.resize(paths);
  for (const Layout& layout : layouts) {
    // Paths hold spaces more often than lists have columns separated by them.
    if (layout.delimiter == ' ' && paths == 1 && plain.score > Score()) break;
    plain.consider(layout, spellings({file.parent_path(), fs::current_path()}), paths, score_paths);
  }
  plain.dialect.lists_shards = paths == 1 && lists_shards(plain);
  if (std::get<0>(plain.score) > 0 || plain.dialect.lists_shards || !storage::is_file(file)) {
    return plain.dialect;
  }

  const auto finder = std::make_shared<Finder>(file);
  // Images that are here come before their URLs.
  const bool has_names = plain.score > Score() && std::ranges::none_of(plain.entries, is_url);
  Choice search;
  for (const Layout& layout : layouts) {
    search.consider(layout, spellings({file.parent_path()}), paths,
                    [&](const Dialect& dialect, const Column& column) {
                      const bool is_beside_names =
                          has_names && std::ranges::none_of(column, has_image_name);
                      return is_beside_names ? Score() : score_ids(dialect, column, *finder);
                    });
  }
  if (search.score == Score()) return plain.dialect;
  finder->choose_folders(search.entries);
  search.dialect.finder = finder;
  return search.dialect;
}

bool is_index_title(std::string_view title) {
  const std::string word = lowercase(title);
  return word.empty() || word == "index" || word == "#" || word.starts_with("unnamed: ");
}

}  // namespace swav::dataset
