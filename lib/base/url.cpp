#include "base/url.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"

namespace swav {
namespace {

bool is_web_url(std::string_view text) {
  return text.starts_with("https://") || text.starts_with("http://");
}

struct SplitUrl {
  std::string bare;
  std::string user;   // with its `@`
  std::string query;  // with its `?`

  explicit SplitUrl(std::string_view url) : bare(url.substr(0, url.find('?'))) {
    query = url.substr(bare.size());
    const size_t host = bare.find("://") + 3;
    const size_t at = bare.rfind('@', bare.find('/', host));
    if (at == std::string::npos) return;
    user = bare.substr(host, at + 1 - host);
    bare.erase(host, user.size());
  }
};

struct Secrets {
  std::mutex mutex;
  std::map<std::string, std::pair<std::string, std::string>, std::less<>> by_start;
};

// It is never destroyed, since threads may still fetch as the program ends.
Secrets& secrets() {
  static auto* const all = new Secrets;
  return *all;
}

}  // namespace

bool is_url(std::string_view text) {
  return text.starts_with("s3:/") || text.starts_with("https:/") || text.starts_with("http:/");
}

fs::path absolute_path(const fs::path& path) {
  if (!is_url(path.native())) return fs::absolute(path);
  std::string url = path;
  if (const size_t slash = url.find('/'); url[slash + 1] != '/') url.insert(slash, 1, '/');
  return url;
}

fs::path path_in(const fs::path& folder, const std::string& name) {
  return is_url(name) ? fs::path(name) : folder / name;
}

std::string hide_secrets(std::string text) {
  if (!is_web_url(text)) return text;
  SplitUrl url(text);
  if (url.user.empty() && url.query.empty()) return text;
  // A pattern's secrets are those of its folder.
  const size_t pattern = url.bare.find_first_of("{*");
  const size_t end = pattern == std::string::npos ? pattern : url.bare.rfind('/', pattern) + 1;
  const std::pair hidden(url.user, url.query);
  const std::scoped_lock lock(secrets().mutex);
  if (secrets().by_start.try_emplace(url.bare.substr(0, end), hidden).first->second != hidden) {
    throw InputError(
        "{} is given twice with different queries or passwords, which are kept out of a file's "
        "name; give each file a path of its own, or one signature",
        url.bare);
  }
  return std::move(url.bare);
}

std::string with_secrets(const std::string& url) {
  const size_t host = url.find("://") + 3;
  const std::scoped_lock lock(secrets().mutex);
  for (std::string_view start = url; start.size() > host;) {
    if (const auto found = secrets().by_start.find(start); found != secrets().by_start.end())
      return std::string(url).insert(host, found->second.first) + found->second.second;
    start = start.substr(0, start.ends_with('/') ? start.size() - 1 : start.rfind('/') + 1);
  }
  return url;
}

std::string without_secrets(std::string_view text) {
  std::string kept;
  for (size_t start = 0; (start = text.find("http")) != std::string_view::npos;) {
    kept += text.substr(0, start);
    text.remove_prefix(start);
    const std::string_view word =
        text.substr(0, is_web_url(text) ? text.find_first_of(" \t\r\n\"<>") : 4);
    kept += is_web_url(word) ? SplitUrl(word).bare : std::string(word);
    text.remove_prefix(word.size());
  }
  return kept.append(text);
}

}  // namespace swav
