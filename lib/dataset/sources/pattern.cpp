#include "dataset/sources/pattern.h"

#include <algorithm>
#include <set>
#include <span>

#include <fnmatch.h>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "base/url.h"
#include "dataset/sources/folder.h"
#include "dataset/sources/storage.h"

namespace swav::dataset {
namespace {

constexpr size_t max_expanded_bytes = 64 << 20;

bool has_wildcard(std::string_view text) { return text.find_first_of("*?[") != std::string::npos; }

// The choices between the brace at `open` and its partner at `close`; none if it has no partner.
std::vector<std::string_view> choices_at(std::string_view text, size_t open, size_t& close) {
  std::vector<std::string_view> choices;
  size_t start = open + 1;
  int depth = 0;
  for (close = start; close < text.size(); ++close) {
    const char c = text[close];
    if (depth == 0 && (c == ',' || c == '}')) {
      choices.push_back(text.substr(start, close - start));
      if (c == '}') return choices;
      start = close + 1;
    }
    depth += (c == '{') - (c == '}');
  }
  return {};
}

// False if `range` is none. A leading zero pads every number.
bool for_each_in_range(std::string_view range, const auto& visit) {
  const size_t dots = range.find("..");
  if (dots == std::string_view::npos) return false;
  const std::string_view from = range.substr(0, dots);
  const std::string_view to = range.substr(dots + 2);
  const std::optional<int> first = parse_int(from);
  const std::optional<int> last = parse_int(to);
  if (!first || !last) return false;
  const auto is_padded = [](std::string_view end) { return end.size() > 1 && end[0] == '0'; };
  const size_t width = is_padded(from) || is_padded(to) ? std::max(from.size(), to.size()) : 1;
  for (int number = *first;; number += number < *last ? 1 : -1) {
    visit(fmt::format("{:0{}}", number, width));
    if (number == *last) return true;
  }
}

struct Braces {
  const std::string& pattern;
  std::vector<std::string> names;
  size_t bytes = 0;

  // Nothing before `from` is left to expand.
  void add(const std::string& text, size_t from) {
    bytes += text.size() + sizeof(std::string);
    if (bytes > max_expanded_bytes || text.size() > max_path_bytes)
      throw InputError("{} expands to too many names; check its braces", excerpt(pattern));
    for (size_t open = from; (open = text.find('{', open)) != std::string::npos; ++open) {
      size_t close = 0;
      const std::vector<std::string_view> choices = choices_at(text, open, close);
      const auto add_with = [&](std::string_view choice) {
        add(std::string(text).replace(open, close + 1 - open, choice), open);
      };
      if (choices.size() == 1 && for_each_in_range(choices[0], add_with)) return;
      if (choices.size() < 2) continue;
      std::ranges::for_each(choices, add_with);
      return;
    }
    names.push_back(text);
  }
};

std::vector<storage::Entry> entries_like(const fs::path& folder, const std::string& part) {
  auto [entries, error] = storage::list(folder, /*follows_links=*/false);
  if (error && error != std::errc::not_a_directory) storage::throw_list_error(folder, error);
  std::erase_if(entries, [&](const storage::Entry& entry) {
    return fnmatch(part.c_str(), entry.name.c_str(), FNM_PERIOD) != 0 || is_junk(entry.name, false);
  });
  std::ranges::sort(entries, {}, &storage::Entry::name);
  return std::move(entries);
}

// Adds what `parts` match in base/name. glob(3) would do, but for `**`.
void add_matches(const fs::path& base, const fs::path& name, std::span<const fs::path> parts,
                 std::vector<std::string>& names) {
  if (parts.empty()) {
    names.push_back(name);
  } else if (parts[0] == "**") {
    const std::vector<fs::path> any = {"*"};
    add_matches(base, name, parts.size() > 1 ? parts.subspan(1) : any, names);
    for (const storage::Entry& entry : entries_like(base / name, "*")) {
      if (entry.kind == storage::Kind::folder) add_matches(base, name / entry.name, parts, names);
    }
  } else if (storage::exists(base / name / parts[0])) {
    add_matches(base, parts[0].empty() ? name : name / parts[0], parts.subspan(1), names);
  } else if (has_wildcard(parts[0].native())) {
    for (const storage::Entry& entry : entries_like(base / name, parts[0]))
      add_matches(base, name / entry.name, parts.subspan(1), names);
  }
}

}  // namespace

bool is_pattern(const fs::path& path) {
  return has_wildcard(path.native()) || contains(path.native(), '{');
}

std::vector<std::string> expand_braces(const std::string& pattern) {
  Braces braces{pattern};
  braces.add(pattern, 0);
  return std::move(braces.names);
}

Matches match_pattern(const fs::path& pattern) {
  Matches matches;
  fs::path rest;
  if (const std::string& url = pattern.native(); is_url(url)) {
    const size_t end = url.rfind('/', url.find_first_of("*?[{"));
    matches.base = url.substr(0, end);
    rest = url.substr(end + 1);
  } else {
    for (const fs::path& part : fs::absolute(pattern)) {
      const bool is_leading = rest.empty() && storage::is_folder(matches.base / part);
      (is_leading ? matches.base : rest) /= part;
    }
  }
  const std::vector<std::string> choices = expand_braces(rest);
  std::vector<fs::path> paths(choices.size());
  std::ranges::transform(choices, paths.begin(),
                         [&](auto& choice) { return matches.base / choice; });
  storage::expect(paths);
  std::set<std::string> seen;
  for (const std::string& choice : choices) {
    const fs::path path = choice;
    std::vector<std::string> names;
    // A web server has files, and no folders on the way to them.
    if (storage::is_file(matches.base / path)) {
      names.push_back(choice);
    } else {
      add_matches(matches.base, "", std::vector(path.begin(), path.end()), names);
    }
    if (names.empty() && !has_wildcard(choice) && choice != rest) {
      throw InputError("{} names {}, which is missing; copy it there or change the braces",
                       excerpt(pattern.native()), (matches.base / choice).string());
    }
    // With `**`, a folder's files match by themselves.
    const bool takes_folders = !contains(choice, "**");
    for (std::string& name : names) {
      if ((takes_folders || !storage::is_folder(matches.base / name)) && seen.insert(name).second) {
        matches.names.push_back(std::move(name));
      }
    }
  }
  if (matches.names.empty()) {
    throw InputError("{} does not exist, and as a pattern it matches nothing in {}; check the path",
                     excerpt(pattern.native()), matches.base.string());
  }
  return matches;
}

}  // namespace swav::dataset
