#include "dataset/dialect.h"

#include <algorithm>
#include <utility>

#include "dataset/table.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int64_t max_path_column = 32;

// Files that exist, then names that merely look right.
using Score = std::pair<int, int>;

Score score_of(const Dialect& dialect, const std::vector<std::string>& lines) {
  Score score;
  std::vector<std::string> fields;
  for (const std::string& line : lines) {
    if (!split_fields(line, dialect.delimiter, fields) || dialect.path_column >= fields.size()) {
      continue;
    }
    std::string& path = fields[dialect.path_column];
    dialect.tidy(path);
    if (dialect.finds(path)) {
      ++score.first;
    } else if (image::format_of_name(path) && !path.starts_with('#')) {
      ++score.second;
    }
  }
  return score;
}

int64_t most_in_a_line(const std::vector<std::string>& lines, char c) {
  int64_t most = 0;
  for (const std::string& line : lines) most = std::max<int64_t>(most, std::ranges::count(line, c));
  return most;
}

}  // namespace

void Dialect::tidy(std::string& path) const {
  if (has_windows_slashes) std::ranges::replace(path, '\\', '/');
  while (path.starts_with("./")) path.erase(0, 2);
  if (path.starts_with("~/")) path = expand_home(path);
}

bool Dialect::finds(const std::string& path) const {
  std::error_code missing;
  return fs::is_regular_file(base / path, missing);
}

Dialect best_dialect(const fs::path& file, const std::vector<std::string>& lines) {
  Dialect best{.base = file.parent_path()};
  Score best_score;
  const auto consider = [&](const Dialect& dialect) {
    if (const Score score = score_of(dialect, lines); score > best_score) {
      best = dialect;
      best_score = score;
    }
  };
  const bool has_backslashes = most_in_a_line(lines, '\\') > 0;
  for (const char delimiter : {'\n', ',', '\t', ';', '|', ' '}) {
    const size_t last_column = std::min(most_in_a_line(lines, delimiter), max_path_column);
    if (delimiter != '\n' && last_column == 0) continue;
    for (size_t column = 0; column <= last_column; ++column) {
      for (const fs::path& base : {file.parent_path(), fs::current_path()}) {
        consider({delimiter, column, base, false});
        if (has_backslashes) consider({delimiter, column, base, true});
      }
    }
  }
  return best;
}

}  // namespace swav::dataset
