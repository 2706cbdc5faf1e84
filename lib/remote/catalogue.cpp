#include "remote/catalogue.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/url.h"
#include "remote/client.h"
#include "remote/ranges.h"

namespace swav::remote {
namespace {

constexpr uint64_t page_bytes = 16 << 20;
constexpr size_t worth_listing = 32;  // objects that are wanted of one folder
constexpr size_t askers = 32;

struct Catalogue {
  std::mutex mutex;
  std::unordered_map<std::string, Found> asked;
  std::unordered_map<std::string, std::shared_ptr<const Folder>> listed;
};

// It is never destroyed, since threads may still fetch as the program ends.
Catalogue& catalogue() {
  static auto* const shared = new Catalogue;
  return *shared;
}

// Where its key starts, or its length if it has none.
size_t key_start(const std::string& url) {
  return std::min(url.find('/', url.find("://") + 3), url.size() - 1) + 1;
}

std::string parent_of(const std::string& url) { return url.substr(0, url.rfind('/')); }

Folder list_pages(const std::string& url) {
  const size_t start = key_start(url);
  const std::string prefix = start == url.size() ? "" : url.substr(start) + '/';
  std::optional<Page> page;
  Fetch request{.url = url.substr(0, start),
                .query = {{"list-type", "2"},
                          {"delimiter", "/"},
                          {"encoding-type", "url"},
                          {"prefix", prefix}},
                .limit = page_bytes,
                .find_fault = [&](const Response& response) {
                  page = parse_page(response.body);
                  return page ? "" : "the listing is not what S3 sends";
                }};
  Folder folder;
  const auto add = [&](std::string key, std::optional<Object> object) {
    if (!object && key.ends_with('/')) key.pop_back();
    if (key.size() > prefix.size())
      folder.entries.emplace(key.substr(prefix.size()), std::move(object));
  };
  for (std::set<std::string> tokens;;) {
    const Response response = fetch(request);
    if (response.status / 100 != 2) return {.problem = explain_refusal(url, response)};
    for (auto& [key, object] : page.value().objects) {
      // Some tools mark a folder with an empty object of the same name.
      if (object.size > 0 || std::ranges::count(page->prefixes, key + '/') == 0) add(key, object);
    }
    for (const std::string& key : page->prefixes) add(key, std::nullopt);
    if (page->next.empty()) return folder;
    if (!tokens.insert(page->next).second)
      throw Error("the listing of {} goes round in a circle; check the server", identity_of(url));
    request.query["continuation-token"] = page->next;
  }
}

std::optional<Found> recall(const std::string& url) {
  const std::scoped_lock lock(catalogue().mutex);
  if (const auto asked = catalogue().asked.find(url); asked != catalogue().asked.end())
    return asked->second;
  const auto parent = catalogue().listed.find(parent_of(url));
  if (parent == catalogue().listed.end() || !parent->second->problem.empty()) return std::nullopt;
  const auto& entries = parent->second->entries;
  const auto entry = entries.find(url.substr(url.rfind('/') + 1));
  if (entry == entries.end()) return Found{.problem = "there is no such object or prefix"};
  return Found{.object = entry->second, .is_folder = !entry->second};
}

Found ask(const std::string& url) {
  Found found;
  if (key_start(url) < url.size()) {
    const Response response = fetch_first_byte(url);
    found.object = object_in(response);
    if (!found.object) found.problem = explain_refusal(url, response);
  }
  if (!is_s3(url) || (found.object && found.object->size > 0)) return found;
  const std::shared_ptr<const Folder> folder = list(url);
  if (!folder->entries.empty() || (key_start(url) == url.size() && folder->problem.empty()))
    return {.is_folder = true};
  if (!found.object && !folder->problem.empty()) found.problem = folder->problem;
  return found;
}

}  // namespace

std::string url_of(const fs::path& path) {
  const std::string& text = path.native();
  const bool has_dots = text.find("/./") != std::string::npos || text.ends_with("/.") ||
                        text.find("/../") != std::string::npos || text.ends_with("/..");
  std::string url = absolute_path(has_dots ? path.lexically_normal() : path);
  while (url.ends_with('/') && !url.ends_with("://")) url.pop_back();
  return url;
}

Found look_up(const fs::path& path) {
  const std::string url = url_of(path);
  if (!is_url(url) || url.ends_with("://")) return {.problem = "it names no bucket or host"};
  if (const std::optional<Found> known = recall(url)) return *known;
  // Where nothing can be listed, a folder is taken on trust.
  const bool is_folder = path.native().ends_with('/') && !list(url)->problem.empty();
  const Found found = is_folder ? Found{.is_folder = true} : ask(url);
  const std::scoped_lock lock(catalogue().mutex);
  return catalogue().asked.emplace(url, found).first->second;
}

void look_up_all(std::span<const fs::path> paths) {
  std::map<std::string, size_t> wanted;
  std::vector<const fs::path*> unknown;
  for (const fs::path& path : paths) {
    if (!is_url(path.native()) || recall(url_of(path))) continue;
    const std::string parent = parent_of(url_of(path));
    if (is_s3(parent) && ++wanted[parent] == worth_listing) list(parent);
    unknown.push_back(&path);
  }
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> others(std::min(askers, unknown.size()));
  for (std::future<void>& other : others) {
    other = std::async(std::launch::async, [&] {
      for (size_t i = next++; i < unknown.size(); i = next++) look_up(*unknown[i]);
    });
  }
  for (std::future<void>& other : others) other.get();
}

std::shared_ptr<const Folder> list(const fs::path& folder) {
  const std::string url = url_of(folder);
  if (!is_s3(url)) {
    return std::make_shared<Folder>(Folder{
        .problem = "a web server has no listing, so name a list of files, a folder that `pack` "
                   "wrote, or shards with braces such as shard-{000..099}.tar"});
  }
  if (const std::scoped_lock lock(catalogue().mutex); catalogue().listed.contains(url))
    return catalogue().listed.at(url);
  const auto listed = std::make_shared<Folder>(list_pages(url));
  const std::scoped_lock lock(catalogue().mutex);
  return catalogue().listed.emplace(url, listed).first->second;
}

}  // namespace swav::remote
