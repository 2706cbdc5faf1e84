#include "dataset/tables/pairs.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "dataset/tables/labels.h"

namespace swav::dataset {
namespace {

constexpr std::string_view pair_form =
    "write each line as `path,path,1` for the same identity, or `path,path,0` for different ones";

std::optional<bool> parse_same(std::string_view field) {
  const std::string word = fold(field);
  if (number_in_cell(field) == 1 || is_one_of(word, {"true", "yes", "same"})) return true;
  if (number_in_cell(field) == 0 || is_one_of(word, {"false", "no", "different"})) return false;
  return std::nullopt;
}

size_t same_column(const Table& table) {
  if (const auto titled = table.column_titled({"same", "is same", "issame", "match", "is match"}))
    return *titled;
  std::vector<size_t> columns = table.value_columns();
  std::erase_if(columns, [&](size_t column) { return !parse_same(table.field(column)); });
  const auto label = table.column_titled({"label", "target"});
  if (label && std::ranges::count(columns, *label) > 0) return *label;
  if (columns.size() > 1) {
    throw InputError("{}: {} columns could say which pairs match; call one `same` in a header line",
                     table.place(), columns.size());
  }
  if (columns.empty()) throw InputError("{}: this is not a pair; {}", table.place(), pair_form);
  const bool is_number = table.field(columns[0]).find_first_of("01") == 0;
  if (is_number && table.column_titled({"different", "is different"}) == columns[0]) {
    throw InputError("{}: the header says that 1 means different; {}", table.place(), pair_form);
  }
  return columns[0];
}

}  // namespace

PairList read_pairs(const fs::path& file) {
  Table table(file, 2);
  Listing listing{.base = table.base()};
  std::unordered_map<std::string, int64_t> known;
  const auto index_of = [&](const std::string& path) {
    const auto [found, is_new] = known.try_emplace(path, listing.names.size());
    if (is_new) listing.names.append(path);
    return found->second;
  };
  std::vector<Pair> pairs;
  for (size_t column = 0; table.next();) {
    if (pairs.empty()) column = same_column(table);
    const std::optional<bool> is_same = parse_same(table.field(column));
    if (!is_same) {
      throw InputError("{}: `{}` is neither 1 nor 0; {}", table.place(),
                       excerpt(table.field(column)), pair_form);
    }
    pairs.push_back({index_of(table.path(0)), index_of(table.path(1)), *is_same});
  }
  if (pairs.empty()) throw InputError("{} holds no pairs; {}", file.string(), pair_form);
  listing.notes = table.notes();
  return {{file, std::move(listing)}, std::move(pairs)};
}

}  // namespace swav::dataset
