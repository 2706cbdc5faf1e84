#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace swav::remote {

// One version of an object.
struct Object {
  uint64_t size = 0;
  std::string version;  // its ETag, or else its time; empty if the server tells neither

  bool operator==(const Object&) const = default;
};

// A page of S3's ListObjectsV2.
struct Page {
  std::vector<std::pair<std::string, Object>> objects;  // by key
  std::vector<std::string> prefixes;                    // each ends in a slash
  std::string next;                                     // the token of the next page, if any
};

// Nothing if it is no whole page.
std::optional<Page> parse_page(std::string_view xml);

// An ETag without its quotes, or the mark of a weak one.
std::string plain_tag(std::string_view etag);

}  // namespace swav::remote
