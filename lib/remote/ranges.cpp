#include "remote/ranges.h"

#include <cstdlib>

#include "base/error.h"
#include "remote/client.h"

namespace swav::remote {
namespace {

std::string range_text(uint64_t offset, uint64_t count) {
  return fmt::format("{}-{}", offset, offset + count - 1);
}

}  // namespace

Response fetch_first_byte(const std::string& url) {
  return fetch({.url = url, .headers = {{"range", "bytes=0-0"}}, .limit = 1});
}

std::optional<Object> object_in(const Response& response) {
  if (response.status / 100 != 2 && response.status != 416) return std::nullopt;
  const std::string range = response.header("content-range");
  std::string size = range.substr(range.find('/') + 1);
  if (response.status == 200)
    size = response.is_cut_off ? response.header("content-length")
                               : std::to_string(response.body.size());
  if (response.status != 416 && (size.empty() || size == "*"))
    throw InputError("the server does not tell its files' sizes; copy them, or use another");
  const std::string tag = plain_tag(response.header("etag"));
  return Object{std::strtoull(size.c_str(), nullptr, 10),
                tag.empty() ? response.header("last-modified") : tag};
}

std::string fetch_range(const std::string& url, const Object& object, uint64_t offset,
                        uint64_t count) {
  const std::string range = range_text(offset, count);
  const auto find_fault = [&](const Response& response) {
    if (response.status != 206 || object_in(response) != object) return "";
    if (!response.header("content-range").starts_with("bytes " + range + '/'))
      return "it sent another range";
    return response.body.size() == count ? "" : "it sent too few bytes";
  };
  Response response = fetch({.url = url,
                             .headers = {{"range", "bytes=" + range}},
                             .limit = count,
                             .find_fault = find_fault});
  if (response.status == 401 || response.status == 403)
    throw Outage("cannot read {}: {}", identity_of(url), explain_refusal(url, response));
  if (object_in(response) != object) {
    throw Outage(
        "{} has been changed or removed since this job began; put it back, or run the same command "
        "again to go on with what is there now",
        identity_of(url));
  }
  if (response.status == 200 && count != object.size) {
    throw InputError(
        "the server of {} cannot send a part of a file; copy it, or use another server",
        identity_of(url));
  }
  return std::move(response.body);
}

}  // namespace swav::remote
