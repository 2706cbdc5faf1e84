#include "config/section.h"

#include <algorithm>
#include <cctype>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "config/reader.h"
#include "config/render.h"

namespace swav::config {
namespace {

// A value as its author wrote it, near enough.
std::string show(const Node& node) {
  if (node.kind == Node::Kind::null) return "nothing";
  if (node.kind == Node::Kind::scalar) return node.text.empty() ? "empty text" : node.text;
  return to_flow(node, show);
}

bool is_digits(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isdigit(c); });
}

// "0,6", or the list [0,14, 1,0], which YAML splits at every comma.
bool has_decimal_comma(const Node& node, const Option& option) {
  if (node.kind == Node::Kind::list) {
    const size_t expected = std::ranges::count(option.default_value, ',') + 1;
    return option.accepts.starts_with("a list of") && node.children.size() > expected &&
           std::ranges::all_of(node.children, is_digits, &Node::text);
  }
  const std::string_view text = node.text;
  const size_t comma = text.find(',');
  return comma != std::string_view::npos && is_digits(text.substr(0, comma)) &&
         is_digits(text.substr(comma + 1, 1)) && !option.accepts.starts_with("a list");
}

}  // namespace

const Node* Section::claim(std::string_view key) const {
  reader_->known_keys_.insert(join_key(path_, key));
  return node_ ? node_->find(key) : nullptr;
}

Option& Section::declare(std::string_view key, const Node* node,
                         std::string_view description) const {
  return reader_->options_.emplace_back(Option{.key = join_key(path_, key),
                                               .description = std::string(description),
                                               .place = node ? node->place : "",
                                               .is_harmless = is_harmless_});
}

void Section::report_bad_value(const Node& node, const Option& option, std::string remedy) const {
  if (has_decimal_comma(node, option)) {
    remedy = "write a decimal point, not a decimal comma, and no thousands separators";
  } else if (remedy.empty() && !option.default_value.empty()) {
    remedy = "the default is " + option.default_value;
  }
  reader_->bad_values_.push_back(fmt::format("{}: {} must be {}, got {}{}", node.place, option.key,
                                             option.accepts, show(node),
                                             remedy.empty() ? "" : " (" + remedy + ")"));
}

Option& Section::choose(std::string_view key, std::string& field, std::string_view description,
                        const std::vector<std::string>& words) {
  const Node* node = claim(key);
  Option& option = declare(key, node, description);
  option.accepts = fmt::format("one of {}", fmt::join(words, ", "));
  option.default_value = field;
  if (node) {
    const std::string word = lowercase(node->text);
    const std::optional<std::string> meant = nearest(word, words);
    const bool is_valid = std::ranges::find(words, word) != words.end();
    if (!is_valid) report_bad_value(*node, option, meant ? "did you mean " + *meant + "?" : "");
    // Assuming the likely word avoids reporting its options as unknown too.
    field = is_valid ? word : meant.value_or(field);
  }
  option.value = field;
  return option;
}

Section Section::enter(std::string_view key, const Node* node) const {
  std::string path = join_key(path_, key);
  reader_->section_keys_.insert(path);
  if (node && node->kind != Node::Kind::map && node->kind != Node::Kind::null) {
    report_bad_value(*node, {.key = path, .accepts = "a section of `key: value` lines"});
  }
  return {reader_, node, std::move(path), is_harmless_};
}

Section Section::section(std::string_view key) const { return enter(key, claim(key)); }

// Runs `read_item` on a section, and takes the options it declares out of the reader, with keys
// relative to that section.
std::vector<Option> Section::capture(std::string_view key, const Node* node,
                                     const std::function<void(Section)>& read_item) const {
  std::deque<Option>& all = reader_->options_;
  const size_t first = all.size();
  const Section inner = enter(key, node);
  read_item(inner);
  std::vector<Option> captured(all.begin() + first, all.end());
  all.resize(first);
  for (Option& option : captured) option.key.erase(0, inner.path_.size() + 1);
  return captured;
}

Option& Section::read_switch(std::string_view key, bool& present, std::string_view description,
                             const std::function<void(Section)>& read_item) {
  const Node* node = claim(key);
  Option& option = declare(key, node, description);
  option.accepts = "a section, or null";
  option.default_value = present ? "{}" : "null";
  if (node && node->kind != Node::Kind::map && node->kind != Node::Kind::null) {
    report_bad_value(*node, option, "null turns it off, and {} on");
    node = nullptr;
  }
  if (node) present = node->kind == Node::Kind::map;
  option.value = present ? "{}" : "null";
  option.is_heading = present;

  const size_t rejected = reader_->rejections_.size();
  for (Option& inner : capture(key, node, read_item)) {
    inner.key = join_key(option.key, inner.key);
    inner.is_active = inner.is_active && present;
    reader_->options_.push_back(std::move(inner));
  }
  if (!present) reader_->rejections_.resize(rejected);
  return option;
}

Option& Section::read_list(
    std::string_view key, size_t default_count, std::string_view description,
    const std::function<void(Section, ItemSource, size_t, bool)>& read_item) {
  const Node* node = claim(key);
  Option& option = declare(key, node, description);
  option.accepts = "a list of sections";

  const auto read_one = [&](const Node* item, ItemSource source, size_t index, bool keep) {
    const size_t rejected = reader_->rejections_.size();
    auto options = capture(join_key(key, std::to_string(index)), item,
                           [&](Section s) { read_item(s, source, index, keep); });
    if (!keep) reader_->rejections_.resize(rejected);
    return options;
  };
  const std::vector<Option> blank = read_one(nullptr, ItemSource::blank, 0, false);
  const auto is_inherited = [&](const Option& own) {
    const auto same = std::ranges::find(blank, own.key, &Option::key);
    return same != blank.end() && same->value == own.value &&
           reader_->known_keys_.contains(join_key(path_, own.key));
  };
  const auto read_all = [&](const Node* given, bool keep) {
    const bool is_list = given && given->kind == Node::Kind::list;
    std::vector<std::string> items(is_list ? given->children.size() : default_count);
    for (size_t i = 0; i < items.size(); ++i) {
      const Node* change = given ? given->find(std::to_string(i)) : nullptr;
      auto options = is_list ? read_one(&given->children[i], ItemSource::blank, i, keep)
                             : read_one(change, ItemSource::defaults, i, keep);
      reader_->known_keys_.insert(join_key(option.key, std::to_string(i)));
      std::erase_if(options, is_inherited);
      items[i] = to_flow_yaml(options);
    }
    return fmt::format("[{}]", fmt::join(items, ", "));
  };
  option.default_value = read_all(nullptr, false);
  if (node && node->kind != Node::Kind::list && node->kind != Node::Kind::map) {
    report_bad_value(*node, option);
  }
  option.value = read_all(node, true);
  reader_->section_keys_.insert(option.key);
  return option;
}

bool Section::has(std::string_view key) const { return node_ && node_->find(key); }

void Section::reject(std::string_view key, std::string_view problem) const {
  // The place is that of the deepest part of the key that a layer sets.
  const Node* node = node_;
  for (std::string_view rest = key; node && !rest.empty();) {
    const size_t dot = std::min(rest.find('.'), rest.size());
    const Node* child = node->find(rest.substr(0, dot));
    if (!child) break;
    node = child;
    rest.remove_prefix(std::min(dot + 1, rest.size()));
  }
  const std::string& place = node ? node->place : reader_->merged_.place;
  reader_->rejections_.push_back(
      fmt::format("{}{}{} {}", place, place.empty() ? "" : ": ", join_key(path_, key), problem));
}

}  // namespace swav::config
