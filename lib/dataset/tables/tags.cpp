// A column whose cells each hold several tags.

#include <map>

#include "base/error.h"
#include "config/node.h"
#include "dataset/tables/cells.h"
#include "dataset/tables/csv.h"

namespace swav::dataset {
namespace {

constexpr int64_t min_repeats = 3;

bool is_list(std::string_view cell) {
  return (cell.starts_with('[') && cell.ends_with(']')) ||
         (cell.starts_with('{') && cell.ends_with('}'));
}

void add_tags(const config::Node& node, std::vector<std::string>& tags) {
  if (node.kind == config::Node::Kind::scalar) tags.push_back(node.text);
  for (const config::Node& child : node.children) {
    // A Python set, as YAML reads it
    if (child.kind == config::Node::Kind::null && !child.key.empty()) tags.push_back(child.key);
    add_tags(child, tags);
  }
}

}  // namespace

std::string_view tag_separators(const Cells& cells) {
  const NameList& column = cells.columns[0];
  for (int64_t row = 0; row < cells.rows(); ++row) {
    if (column[row].find_first_of(";|,") != std::string::npos || is_list(column[row])) return ";|,";
  }
  // Two words that only ever come together are most likely one name.
  std::map<std::string, int64_t> counts;
  std::map<std::pair<std::string, std::string>, int64_t> pairs;
  for (int64_t row = 0; row < cells.rows(); ++row) {
    const std::vector<std::string> words = split_words(column[row], " ");
    for (size_t i = 0; i < words.size(); ++i) {
      ++counts[words[i]];
      if (i > 0) ++pairs[{words[i - 1], words[i]}];
    }
  }
  for (const auto& [pair, count] : pairs) {
    const auto& [first, second] = pair;
    if (count < min_repeats || counts.at(first) != count || counts.at(second) != count ||
        first.find_first_not_of("0123456789") == std::string::npos)
      continue;
    throw InputError("{}: `{} {}` may be one tag or two; put `;` between tags, or after a lone one",
                     cells.file.string(), excerpt(first), excerpt(second));
  }
  return " ";
}

std::vector<std::string> tags_in(const Cells& cells, int64_t row, std::string_view separators) try {
  const std::string cell = cells.columns[0][row];
  if (!is_list(cell)) return split_words(cell, separators);
  // NumPy prints no commas.
  if (cell.starts_with('[') && !contains(cell, ','))
    return split_words(cell, cell.find_first_of("'\"") == std::string::npos
                                 ? "[] "
                                 : std::string("[]") + cell[cell.find_first_of("'\"")]);
  std::vector<std::string> tags;
  add_tags(config::parse_yaml("tags: " + cell, "the list"), tags);
  return tags;
} catch (const InputError& error) {
  throw InputError("{}: {}", cells.place(row), error.what());
}

}  // namespace swav::dataset
