#include "dataset/tables/labels.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "dataset/sources/storage.h"
#include "dataset/tables/csv.h"

namespace swav::dataset {
namespace {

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
  NameSample merged;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto [first, is_new] = first_of.try_emplace(names[i], i);
    if (!is_new) merged.add(both(labels.classes()[first->second], labels.classes()[i]));
  }
  merged.note(notes, "these count as one class, {}: {}", why);
  Labels result;
  for (const int32_t number : labels.numbers()) result.append(names[number]);
  return result;
}

// What is left of a name without letter case, spacing, a final full stop or a number's padding.
std::string loose_key(const std::string& name) {
  std::string key;
  for (const char c : fold(name)) {
    const bool is_gap = contains(" \t\r\n_-", c);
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

// Each class gets the spelling that most rows have.
Labels merge_spellings(const Labels& labels, std::vector<std::string>& notes) {
  const std::vector<std::string>& classes = labels.classes();
  std::vector<int64_t> counts(classes.size());
  for (const int32_t number : labels.numbers()) ++counts[number];
  std::unordered_map<std::string, size_t> usual;
  for (size_t i = 0; i < classes.size(); ++i) {
    size_t& best = usual.try_emplace(class_key(classes[i]), i).first->second;
    if (std::tie(counts[i], classes[i]) > std::tie(counts[best], classes[best])) best = i;
  }
  std::vector<std::string> names = classes;
  for (std::string& name : names) name = classes[usual.at(class_key(name))];
  return renamed(labels, names, "differing only in case or spaces", notes);
}

void require_label(const std::string& label, const Table& table) {
  if (label.empty()) {
    throw InputError("{}: {} has no label; write each line as `path,label`", table.place(),
                     excerpt(table.path()));
  }
  if (label.size() > max_label_bytes) {
    throw InputError("{}: the label `{}` is longer than the limit of {} bytes; check its column",
                     table.place(), excerpt(label), with_commas(max_label_bytes));
  }
}

// `rows` holds the hash of each name, and its index.
void note_conflicts(std::vector<std::pair<uint64_t, int64_t>> rows, Listing& listing) {
  std::ranges::sort(rows);
  const auto label = [&](size_t row) { return listing.labels.numbers()[rows[row].second]; };
  const std::vector<std::string>& classes = listing.labels.classes();
  NameSample conflicts;
  for (size_t first = 0, row = 1; row < rows.size(); ++row) {
    if (rows[row].first != rows[row - 1].first) first = row;
    if (first == SIZE_MAX || label(row) == label(first)) continue;
    conflicts.add(fmt::format("{} ({})", listing.names[rows[row].second],
                              both(classes[label(first)], classes[label(row)])));
    first = SIZE_MAX;
  }
  conflicts.note(listing.notes, "{} listed with different labels, and used with each: {}",
                 conflicts.counted("image"));
}

}  // namespace

Listing list_labelled(Table& table, bool skips_unlabelled) {
  Listing listing{.base = table.base()};
  std::optional<LabelColumns> column;
  std::vector<std::pair<uint64_t, int64_t>> rows;
  NameSample unlabelled;
  while (table.next()) {
    if (!column || !column->are_known()) column.emplace(table);
    const std::string label = without_guards(column->label_in(table));
    if (!skips_unlabelled || !label.empty()) require_label(label, table);
    if (is_missing_label(label)) {
      listing.skipped_rows.push_back(listing.names.size() + unlabelled.count());
      unlabelled.add(table.path());
      if (label == undecided_label) listing.undecided.push_back(table.path());
      continue;
    }
    rows.emplace_back(hash(table.path()), listing.names.size());
    listing.names.append(table.path());
    if (const auto name = table.searched_name()) listing.written.append(*name);
    listing.labels.append(label);
    if (column->group) listing.groups.append(std::string(table.field(*column->group)));
  }
  if (listing.names.size() == 0 && unlabelled.count() > 0) {
    throw InputError("none of the {} of {} has a label; fill in its `label` column",
                     unlabelled.counted("row"), table.file().string());
  }
  listing.notes = table.notes();
  if (storage::is_file(table.file())) listing.table = table.file();
  unlabelled.note(listing.notes, "left out {} with no label: {}", unlabelled.counted("image"));
  std::vector<std::string> names = listing.labels.classes();
  std::ranges::transform(names, names.begin(), plain_number);
  listing.labels = merge_unicode_forms(
      renamed(listing.labels, names, "being the same number", listing.notes), listing.notes);
  listing.labels = merge_spellings(listing.labels, listing.notes);
  note_conflicts(std::move(rows), listing);
  return listing;
}

bool is_missing_label(const std::string& name) {
  return std::ranges::count(missing_labels, lowercase(name)) > 0;
}

std::string class_key(const std::string& name) {
  std::string letter = composed(name);
  const auto starts_character = [](unsigned char c) { return (c & 0xc0) != 0x80; };
  if (std::ranges::count_if(letter, starts_character) == 1) return letter;
  const std::string key = fmt::to_string(fmt::join(split_words(fold(name), " \t_"), " "));
  return key.empty() ? name : key;
}

std::optional<double> number_of(std::string_view text) {
  double value = 0;
  const auto [rest, error] = std::from_chars(text.begin(), text.end(), value);
  return rest == text.end() && error == std::errc() ? std::optional(value) : std::nullopt;
}

std::string plain_number(const std::string& label) {
  const auto value = !contains(label, '.') ? std::nullopt : number_of(label);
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
  NameSample lookalikes;
  NameSample blanks;
  NameSample garbled;
  for (const std::string& name : classes) {
    const auto [first, is_new] = first_of.try_emplace(loose_key(name), name);
    if (!is_new) lookalikes.add(both(first->second, name));
    if (is_missing_label(name)) blanks.add(fmt::format("`{}`", name));
    if (!is_utf8(name) || std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
      garbled.add(fmt::format("{:?}", name));
  }
  lookalikes.note(notes, "these count as different classes: {}");
  blanks.note(notes, "these count as classes, though they look like missing labels: {}");
  garbled.note(notes,
               "these classes are not UTF-8, or hold line breaks or other control characters: {}");
}

}  // namespace swav::dataset
