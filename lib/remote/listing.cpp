#include "remote/listing.h"

#include <algorithm>

#include <pugixml.hpp>

#include "base/text.h"

namespace swav::remote {

std::string plain_tag(std::string_view etag) {
  std::string tag(etag.starts_with("W/") ? etag.substr(2) : etag);
  std::erase(tag, '"');
  return tag;
}

std::optional<Page> parse_page(std::string_view xml) {
  pugi::xml_document document;
  if (!document.load_buffer(xml.data(), xml.size())) return std::nullopt;
  const pugi::xml_node result = document.child("ListBucketResult");
  if (result.empty()) return std::nullopt;
  const bool is_encoded = std::string_view(result.child_value("EncodingType")) == "url";
  const auto decoded = [&](std::string key) {
    if (!is_encoded) return key;
    std::ranges::replace(key, '+', ' ');
    return percent_decode(key);
  };
  Page page;
  for (const pugi::xml_node object : result.children("Contents")) {
    page.objects.emplace_back(
        decoded(object.child_value("Key")),
        Object{object.child("Size").text().as_ullong(), plain_tag(object.child_value("ETag"))});
  }
  for (const pugi::xml_node common : result.children("CommonPrefixes"))
    page.prefixes.push_back(decoded(common.child_value("Prefix")));
  if (!result.child("IsTruncated").text().as_bool()) return page;
  page.next = result.child_value("NextContinuationToken");
  return page.next.empty() ? std::nullopt : std::optional(std::move(page));
}

}  // namespace swav::remote
