#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace swav::remote {

using Headers = std::map<std::string, std::string>;  // by names in lower case

struct Request {
  std::string url;
  Headers headers;
  std::string certificates;  // a file of those to trust, in place of the system's
};

struct Response {
  long status = 0;
  Headers headers;
  std::string body;
  std::string failure;       // why it did not arrive whole, if it did not
  bool is_hopeless = false;  // Another try would fail alike.
  bool is_cut_off = false;   // It was longer than wanted.
  std::string redirect;      // the whole URL that it points to, if any

  std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

// One GET, on a connection that the thread keeps. It follows no redirect, and takes no more than
// `limit` bytes.
Response transfer(const Request& request, uint64_t limit);

}  // namespace swav::remote
