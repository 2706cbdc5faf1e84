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

// Two words that only ever come together are most likely one name.
void refuse_split_names(const NameList& cells) {
  std::map<std::string, int64_t> counts;
  std::map<std::pair<std::string, std::string>, int64_t> pairs;
  for (int64_t row = 0; row < cells.size(); ++row) {
    const std::vector<std::string> words = split_words(cells[row], " ");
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
    throw InputError("`{} {}` may be one tag or two; put `;` between tags, or after a lone one",
                     excerpt(first), excerpt(second));
  }
}

}  // namespace

TagSplitter::TagSplitter(const NameList& cells) {
  for (int64_t row = 0; row < cells.size() && splits_at_spaces_; ++row)
    splits_at_spaces_ =
        cells[row].find_first_of(";|,") == std::string::npos && !is_list(cells[row]);
  if (splits_at_spaces_) refuse_split_names(cells);
}

std::vector<std::string> TagSplitter::operator()(const std::string& cell) const {
  if (!is_list(cell)) return split_words(cell, splits_at_spaces_ ? " " : ";|,");
  // NumPy prints no commas.
  if (cell.starts_with('[') && !contains(cell, ','))
    return split_words(cell, cell.find_first_of("'\"") == std::string::npos
                                 ? "[] "
                                 : std::string("[]") + cell[cell.find_first_of("'\"")]);
  std::vector<std::string> tags;
  add_tags(config::parse_yaml("tags: " + cell, "the list"), tags);
  return tags;
}

}  // namespace swav::dataset
