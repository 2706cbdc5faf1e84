#include "dataset/pairs.h"

#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "dataset/dialect.h"
#include "dataset/listing.h"
#include "dataset/table.h"

namespace swav::dataset {
namespace {

struct Line {
  std::string first;
  std::string second;
  bool is_same;
};

std::optional<bool> parse_verdict(const std::string& field) {
  const std::string word = lowercase(field);
  if (word == "1" || word == "1.0" || word == "true" || word == "same") return true;
  if (word == "0" || word == "0.0" || word == "false" || word == "different") return false;
  return std::nullopt;
}

std::optional<Line> parse_line(std::string_view line) {
  std::vector<std::string> fields;
  for (const char delimiter : {',', ';', '\t'}) {
    if (!split_fields(line, delimiter, fields)) continue;
    while (!fields.empty() && fields.back().empty()) fields.pop_back();
    if (fields.size() != 3) continue;
    if (const std::optional<bool> is_same = parse_verdict(fields[2]))
      return Line{fields[0], fields[1], *is_same};
  }
  if (!split_fields(line, ' ', fields) || fields.size() != 2) return std::nullopt;
  const std::optional<bool> is_same = parse_verdict(fields[1]);
  const std::string paths = fields[0];
  if (!is_same || !split_fields(paths, ' ', fields) || fields.size() != 2) return std::nullopt;
  return Line{fields[0], fields[1], *is_same};
}

std::vector<Line> read_lines(const fs::path& file) {
  LineReader reader(file);
  std::vector<Line> lines;
  bool may_be_header = true;
  for (int64_t number = 1; const std::optional<std::string_view> text = reader.next(); ++number) {
    if (text->find_first_not_of(" \t,;") == std::string_view::npos || text->starts_with('#'))
      continue;
    if (std::optional<Line> line = parse_line(*text)) {
      // A header may call its last column `same`, but names no file.
      const bool is_header = may_be_header && line->first.find_first_of("./") == std::string::npos;
      if (!is_header) lines.push_back(*std::move(line));
    } else if (!may_be_header) {
      throw InputError(
          "{}:{}: this is no pair; write each line as `path,path,1` for the same identity, or "
          "`path,path,0` for different ones",
          file.string(), number);
    }
    may_be_header = false;
  }
  if (lines.empty())
    throw InputError("{} holds no pairs; write lines of `path,path,1` or 0", file.string());
  return lines;
}

}  // namespace

PairList read_pairs(const fs::path& file) {
  const std::vector<Line> lines = read_lines(file);
  const Dialect dialect = best_dialect(fs::absolute(file), {lines[0].first, lines[0].second});
  Listing listing{.base = dialect.base};
  std::unordered_map<std::string, int64_t> known;
  const auto number_of = [&](std::string path) {
    dialect.tidy(path);
    const auto [found, is_new] = known.try_emplace(path, listing.names.size());
    if (is_new) listing.names.append(path);
    return found->second;
  };
  std::vector<Pair> pairs;
  pairs.reserve(lines.size());
  for (const Line& line : lines)
    pairs.push_back({number_of(line.first), number_of(line.second), line.is_same});
  return {{file, std::move(listing)}, std::move(pairs)};
}

}  // namespace swav::dataset
