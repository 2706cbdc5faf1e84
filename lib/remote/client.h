#pragma once

#include <functional>

#include "remote/transfer.h"

namespace swav::remote {

// A GET of an s3:// or web URL.
struct Fetch {
  std::string url;
  std::map<std::string, std::string> query;  // for S3
  Headers headers;
  uint64_t limit;  // on the body

  // What is wrong with a successful response, if anything. It is then asked for again.
  std::function<std::string(const Response&)> find_fault;
};

// Signs the request, finds its bucket's region, and tries again while a fault may pass. It contacts
// only the configured endpoint, or the URL's own host. The status is then 2xx, 416, or one that
// says that the object is missing or forbidden. Throws Unavailable after SWAV_OUTAGE_SECONDS, and
// InputError for other faults, such as wrong credentials.
Response fetch(const Fetch& wanted);

// Why that response has no object, and what to do about it.
std::string explain_refusal(const std::string& url, const Response& response);

// The URL's server as well as its path, since a bucket's name says nothing of the endpoint.
std::string identity_of(const std::string& url);

inline bool is_s3(std::string_view url) { return url.starts_with("s3:"); }

// Whether any request of this process has succeeded.
bool has_had_answer();

}  // namespace swav::remote
