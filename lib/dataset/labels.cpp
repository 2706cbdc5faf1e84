#include "dataset/labels.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace swav::dataset {
namespace {

constexpr size_t no_column = SIZE_MAX;

bool is_digits(std::string_view text) {
  return text.find_first_not_of("0123456789") == std::string_view::npos;
}

std::string both(std::string_view a, std::string_view b) {
  return fmt::format("`{}` and `{}`", excerpt(a), excerpt(b));
}

// Class number `i` becomes `names[i]`.
Labels renamed(const Labels& labels, const std::vector<std::string>& names, std::string_view why,
               std::vector<std::string>& notes) {
  if (names == labels.classes()) return labels;
  std::unordered_map<std::string_view, size_t> first_of;
  Examples merged;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto [first, is_new] = first_of.try_emplace(names[i], i);
    if (!is_new) merged.add(both(labels.classes()[first->second], labels.classes()[i]));
  }
  if (merged.count() > 0)
    notes.push_back(fmt::format("these count as one class, {}: {}", why, merged.text()));
  Labels result;
  for (const int32_t number : labels.numbers()) result.append(names[number]);
  return result;
}

// What is left of a name without letter case, spacing, a final full stop or a number's padding.
std::string likeness(const std::string& name) {
  std::string key;
  for (const char c : fold(name)) {
    const bool is_gap = std::string_view(" \t\r\n_-").find(c) != std::string_view::npos;
    if (!is_gap || (c == '-' && key.empty())) {
      key += c == ',' ? '.' : c;
    } else if (!key.empty() && key.back() != ' ') {
      key += ' ';
    }
  }
  key.erase(key.find_last_not_of(". ") + 1);
  if (key.starts_with('+') || key.starts_with('\'')) key.erase(0, 1);
  if (key.empty()) return name;
  if (is_digits(key)) return key.substr(std::min(key.find_first_not_of('0'), key.size() - 1));
  const std::optional<double> number = number_of(key);
  return number ? fmt::to_string(*number + 0.0) : key;
}

// Where a table has its labels, and how many fields a row should have.
struct LabelColumn {
  explicit LabelColumn(const Table& table) : group(table.group_column()) {
    const size_t titles = table.header().empty() ? 0 : table.header()[0].size();
    const std::optional<size_t> titled =
        table.column_titled({"label", "labels", "class", "category", "target"});
    std::vector<size_t> others = table.value_columns();
    std::erase(others, group);
    if (!titled && others.size() > 1) {
      throw InputError("{}: {} columns could hold the label; call one `label` in a header line",
                       table.place(), others.size());
    }
    index = titled.value_or(others.empty() ? no_column : others[0]);
    width = titled ? titles : std::max(titles, table.width());
  }

  std::string label_in(const Table& table) const {
    const std::string_view label = table.field(index);
    if (label.empty()) {
      throw InputError("{}: {} has no label; write each line as `path,label`", table.place(),
                       excerpt(table.path()));
    }
    if (label.size() > max_label_bytes) {
      throw InputError("{}: the label `{}` is longer than the limit of {} bytes; check its column",
                       table.place(), excerpt(label), with_commas(max_label_bytes));
    }
    return std::string(label);
  }

  std::optional<size_t> group;
  size_t index;
  size_t width;
};

// `rows` holds the hash of each name, and its index.
void note_conflicts(std::vector<std::pair<uint64_t, int64_t>> rows, Listing& listing) {
  std::ranges::sort(rows);
  const auto label = [&](size_t row) { return listing.labels.numbers()[rows[row].second]; };
  const std::vector<std::string>& classes = listing.labels.classes();
  Examples conflicts;
  for (size_t first = 0, row = 1; row < rows.size(); ++row) {
    if (rows[row].first != rows[row - 1].first) first = row;
    if (first == SIZE_MAX || label(row) == label(first)) continue;
    conflicts.add(fmt::format("{} ({})", listing.names[rows[row].second],
                              both(classes[label(first)], classes[label(row)])));
    first = SIZE_MAX;
  }
  if (conflicts.count() == 0) return;
  listing.notes.push_back(fmt::format("{} listed with different labels, and used with each: {}",
                                      count_of(conflicts.count(), "image"), conflicts.text()));
}

}  // namespace

Listing list_labelled(Table& table, bool skips_unlabelled) {
  Listing listing{.base = table.base()};
  std::optional<LabelColumn> column;
  std::vector<std::pair<uint64_t, int64_t>> rows;
  Examples too_wide;
  Examples unlabelled;
  while (table.next()) {
    if (!column || column->index == no_column) column.emplace(table);
    if (skips_unlabelled && table.field(column->index).empty()) {
      unlabelled.add(table.path());
      continue;
    }
    rows.emplace_back(hash(table.path()), listing.names.size());
    listing.names.append(table.path());
    listing.labels.append(column->label_in(table));
    if (column->group) listing.groups.append(std::string(table.field(*column->group)));
    if (table.width() > column->width) too_wide.add(table.place());
  }
  listing.notes = table.notes();
  if (unlabelled.count() > 0) {
    listing.notes.push_back(fmt::format("left out {} with no label: {}",
                                        count_of(unlabelled.count(), "image"), unlabelled.text()));
  }
  if (too_wide.count() > 0) {
    listing.notes.push_back(fmt::format(
        "the label may be cut short on {} with extra fields: {}; put quotes around a field that "
        "holds the separator",
        count_of(too_wide.count(), "line"), too_wide.text()));
  }
  std::vector<std::string> names = listing.labels.classes();
  std::ranges::transform(names, names.begin(), plain_number);
  listing.labels = merge_unicode_forms(
      renamed(listing.labels, names, "being the same number", listing.notes), listing.notes);
  note_conflicts(std::move(rows), listing);
  return listing;
}

bool stands_for_no_label(const std::string& name) {
  constexpr auto words =
      std::to_array<std::string_view>({"", "?", "na", "n/a", "nan", "null", "<na>", "#n/a",
                                       "#value!", "#ref!", "#name?", "#div/0!"});
  return std::ranges::count(words, lowercase(name)) > 0;
}

std::optional<double> number_of(std::string_view text) {
  double value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value);
  return rest == text.end() && error == std::errc() ? std::optional(value) : std::nullopt;
}

std::string plain_number(const std::string& label) {
  const auto value = label.find('.') == std::string::npos ? std::nullopt : number_of(label);
  return value && *value == std::floor(*value) ? fmt::format("{:.0f}", *value) : label;
}

// A name with one spelling keeps it, since checkpoints store the names and their order.
Labels merge_unicode_forms(const Labels& labels, std::vector<std::string>& notes) {
  std::vector<std::string> names = labels.classes();
  std::unordered_map<std::string, int> spellings;
  for (const std::string& name : names) ++spellings[composed(name)];
  for (std::string& name : names) {
    if (spellings[composed(name)] > 1) name = composed(name);
  }
  return renamed(labels, names, "differing only in Unicode form", notes);
}

std::vector<std::string> sorted_classes(std::vector<std::string> classes) {
  const bool are_numbers = std::ranges::all_of(classes, is_digits);
  std::ranges::sort(classes, {}, [&](const std::string& name) {
    return std::pair(are_numbers ? name.size() : 0, std::string_view(name));
  });
  return classes;
}

void note_odd_classes(const std::vector<std::string>& classes, std::vector<std::string>& notes) {
  std::unordered_map<std::string, std::string_view> first_of;
  Examples twins;
  Examples blanks;
  Examples garbled;
  for (const std::string& name : classes) {
    const auto [first, is_new] = first_of.try_emplace(likeness(name), name);
    if (!is_new) twins.add(both(first->second, name));
    if (stands_for_no_label(name)) blanks.add(fmt::format("`{}`", name));
    if (!is_utf8(name) || std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
      garbled.add(fmt::format("{:?}", name));
  }
  const auto note = [&](const Examples& names, std::string_view what) {
    if (names.count() > 0) notes.push_back(fmt::format("{}: {}", what, names.text()));
  };
  note(twins, "these count as different classes");
  note(blanks, "these count as classes, though they look like missing labels");
  note(garbled, "these classes are not UTF-8, or hold line breaks or other control characters");
}

}  // namespace swav::dataset
