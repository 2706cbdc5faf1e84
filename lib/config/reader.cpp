#include "config/reader.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"
#include "config/render.h"

namespace swav::config {
namespace {

constexpr size_t max_problems_shown = 20;

}  // namespace

std::string Resolved::yaml() const { return to_yaml(options); }

const std::string& Resolved::value(std::string_view key) const {
  const auto option = std::ranges::find(options, key, &Option::key);
  if (option == options.end()) throw std::logic_error(fmt::format("there is no option {}", key));
  return option->value;
}

std::string Resolved::mention(std::string_view key) const {
  const auto option = std::ranges::find(options, key, &Option::key);
  const std::string& place =
      option == options.end() || option->place.empty() ? source : option->place;
  return place.empty() ? std::string(key) : fmt::format("{}: {}", place, key);
}

void Resolved::refuse(std::string_view key, std::string_view problem) const {
  throw InputError("{} {}", mention(key), problem);
}

std::vector<Change> Resolved::changes_from(const Resolved& before) const {
  std::vector<Change> changes;
  for (const Option& now : options) {
    const auto then = std::ranges::find(before.options, now.key, &Option::key);
    if (then != before.options.end() && then->is_active && now.is_active &&
        then->value != now.value) {
      changes.push_back({now.key, then->value, now.value, now.is_harmless});
    }
  }
  return changes;
}

Reader::Reader(Node merged) : merged_(std::move(merged)) {}

Section Reader::root() { return {this, &merged_, "", false}; }

std::vector<Option> Reader::options() const { return {options_.begin(), options_.end()}; }

std::string Reader::remedy_for_unknown(const std::string& path, const std::string& key) const {
  if (known_keys_.contains(join_key(path, key))) return "in a file, nest its parts as sections";
  if (key.find(':') != std::string::npos) return "put a space after the colon";
  std::vector<std::string> siblings;
  std::vector<std::string> elsewhere;
  for (const std::string& known : known_keys_) {
    const std::string last = known.substr(known.rfind('.') + 1);
    if (known == join_key(path, last)) siblings.push_back(last);
    if (last == key) elsewhere.push_back(known);
  }
  if (key.find_first_not_of("0123456789") == std::string::npos &&
      !known_keys_.contains(join_key(path, "0"))) {
    return "if a decimal comma split a number here, write a decimal point";
  }
  if (!elsewhere.empty()) return fmt::format("did you mean {}?", elsewhere.back());
  if (const auto meant = nearest(key, siblings)) {
    return fmt::format("did you mean {}?", join_key(path, *meant));
  }
  return fmt::format("{} has {}", path.empty() ? "a config" : path, fmt::join(siblings, ", "));
}

void Reader::find_unknown(const Node& node, const std::string& path,
                          std::vector<std::string>& out) const {
  for (size_t i = 0; i < node.children.size() && out.size() <= max_problems_shown; ++i) {
    const Node& child = node.children[i];
    const bool is_item = node.kind == Node::Kind::list;
    const std::string key = join_key(path, is_item ? std::to_string(i) : child.key);
    if (is_item || (known_keys_.contains(key) && child.key.find('.') == std::string::npos)) {
      if (section_keys_.contains(key)) find_unknown(child, key, out);
    } else if (!child.superseded ||
               (has_same_keys_.contains(path) && has_same_keys_.at(path)(*child.superseded))) {
      out.push_back(fmt::format("{}: unknown key {} ({})", child.place, key,
                                remedy_for_unknown(path, child.key)));
    }
  }
}

void Section::keep_superseded(std::function<bool(const std::string&)> has_same_keys) const {
  reader_->has_same_keys_[path_] = std::move(has_same_keys);
}

Resolved Reader::finish() const {
  std::vector<std::string> problems;
  find_unknown(merged_, "", problems);
  problems.insert(problems.end(), bad_values_.begin(), bad_values_.end());
  // A combination judged on the defaults that stand in for bad values would only mislead.
  if (problems.empty()) problems = rejections_;
  if (problems.size() > max_problems_shown) {
    problems.resize(max_problems_shown);
    problems.emplace_back("and more");
  }
  if (!problems.empty()) throw InputError("{}", fmt::join(problems, "\n"));
  return {options(), merged_.place};
}

}  // namespace swav::config
