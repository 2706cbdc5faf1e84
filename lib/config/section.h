#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/duration.h"

namespace swav::config {

class Reader;
struct Node;

// The values that a number, each number of a list, or a duration may take.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
  bool excludes_low = false;
  bool excludes_high = false;
  bool takes_steps = true;
  bool takes_clock_time = false;
};

constexpr Range at_least(double low) { return {.low = low}; }
constexpr Range above(double low) { return {.low = low, .excludes_low = true}; }
constexpr Range between(double low, double high) { return {.low = low, .high = high}; }
constexpr Range probability = between(0, 1);
constexpr Range fraction = {.low = 0, .high = 1, .excludes_high = true};
// For intervals that cannot affect the weights, and so may be in clock time too.
constexpr Range interval = {.low = 0, .excludes_low = true, .takes_clock_time = true};
constexpr Range clock_time = {
    .low = 0, .excludes_low = true, .takes_steps = false, .takes_clock_time = true};

// A value that the program chooses when the config says `auto`.
template <typename T>
struct Auto : std::optional<T> {
  using std::optional<T>::optional;
};

// Such as `all` or `[3, 2, 1]`. The word is in lower case, and empty for a list.
struct WordOrList {
  std::string word;
  std::vector<int64_t> numbers;
};

// One option as it was declared and resolved.
struct Option {
  std::string key;  // dotted, from the top
  std::string description;
  std::string accepts;
  std::string default_value;  // as YAML
  std::string value;          // as YAML
  std::string place;          // "run.yaml:14"; empty for a default
  std::optional<Duration> duration;
  bool is_harmless = false;
  bool is_heading = false;  // an enabled section, which is written as its options
  bool is_active = true;    // false in a section that is off

  // Marks an option that a resumed run may change freely.
  Option& harmless() {
    is_harmless = true;
    return *this;
  }
};

// A mapping in the config. Components declare their options by reading them from one: a field's
// value on entry is the default, and that one call also feeds --help, the reference and the
// resolved config. A bad value leaves the field alone, and Reader::finish() reports them all.
class Section {
 public:
  // T is bool, int, int64_t, double, std::string, std::filesystem::path or Duration; a
  // std::optional (`null`) or Auto of those; or a std::vector, std::array or std::map by name.
  // values.cpp lists the combinations in use.
  template <typename T>
  Option& read(std::string_view key, T& field, std::string_view description, Range range = {});

  // An option that is one of a few words.
  Option& choose(std::string_view key, std::string& field, std::string_view description,
                 const std::vector<std::string>& words);

  // The same for an enumeration whose values count up from 0 in the order of `words`.
  template <typename Enum>
  Option& choose(std::string_view key, Enum& field, std::string_view description,
                 const std::vector<std::string>& words) {
    std::string word = words.at(static_cast<size_t>(field));
    Option& option = choose(key, word, description, words);
    field = static_cast<Enum>(std::ranges::find(words, word) - words.begin());
    return option;
  }

  Section section(std::string_view key) const;

  // This section, such that every option declared through it is harmless.
  Section harmless() const { return {reader_, node_, path_, true}; }

  // A section that `null` turns off. `read_item` declares its options.
  template <typename T, typename Read>
  Option& optional_section(std::string_view key, std::optional<T>& field,
                           std::string_view description, Read read_item) {
    T item = field.value_or(T{});
    bool present = field.has_value();
    Option& option = read_switch(key, present, description, [&](Section s) { read_item(s, item); });
    field = present ? std::optional<T>(std::move(item)) : std::nullopt;
    return option;
  }

  // A list of sections. A list in the config replaces `field` with items that start as `blank`;
  // `key.0.size=64` changes one item. The resolved config leaves out what an item merely inherits:
  // an option with its value in `blank` that this section has already declared too.
  template <typename T, typename Read>
  Option& list(std::string_view key, std::vector<T>& field, const T& blank,
               std::string_view description, Read read_item) {
    const std::vector<T> defaults = field;
    const auto read_one = [&](Section s, ItemSource source, size_t index, bool keep) {
      T item = source == ItemSource::blank ? blank : defaults.at(index);
      read_item(s, item);
      if (keep) field.push_back(std::move(item));
    };
    field.clear();
    return read_list(key, defaults.size(), description, read_one);
  }

  // Unknown keys that were written for an earlier choice are dropped (see Node::superseded), but
  // for the choices of which this holds, since those have the same keys as the present one.
  void keep_superseded(std::function<bool(const std::string&)> has_same_keys) const;

  // Whether any layer sets `key`.
  bool has(std::string_view key) const;

  // Reports an impossible combination as "file:line: full.key <problem>". `key` may be dotted.
  void reject(std::string_view key, std::string_view problem) const;

 private:
  friend class Reader;
  enum class ItemSource { blank, defaults };

  Section(Reader* reader, const Node* node, std::string path, bool is_harmless)
      : reader_(reader), node_(node), path_(std::move(path)), is_harmless_(is_harmless) {}

  Section enter(std::string_view key, const Node* node) const;
  void report_bad_value(const Node& node, const Option& option, std::string remedy = {}) const;
  std::vector<Option> capture(std::string_view key, const Node* node,
                              const std::function<void(Section)>& read_item) const;
  const Node* claim(std::string_view key) const;
  Option& declare(std::string_view key, const Node* node, std::string_view description) const;
  Option& read_switch(std::string_view key, bool& present, std::string_view description,
                      const std::function<void(Section)>& read_item);
  Option& read_list(std::string_view key, size_t default_count, std::string_view description,
                    const std::function<void(Section, ItemSource, size_t, bool)>& read_item);

  Reader* reader_;
  const Node* node_;  // null where no layer has this section
  std::string path_;
  bool is_harmless_;
};

}  // namespace swav::config
