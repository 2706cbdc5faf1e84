#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/files.h"

namespace swav::hub {

// The first of these environment variables that is set and not empty, or else `fallback`.
std::string variable(std::initializer_list<const char*> names, std::string fallback = "");
bool is_switched_on(const char* name);

// Sleeps, or throws Interrupted for a stop signal.
void wait_for(double seconds);

struct Request {
  std::string url;
  std::string token;  // goes only to the scheme, host and port of `url`
};

struct Reply {
  long status = 0;
  std::string failure;                         // why the reply is incomplete, if it is
  std::map<std::string, std::string> headers;  // in lower case; a redirect's x-* remain

  bool is_transient() const { return !failure.empty() || status == 429 || status >= 500; }
  std::string problem() const;

  // The delay that the server asks for in Retry-After or RateLimit; 0 if it does not say.
  int seconds_to_wait() const;
};

// Follows redirects until one describes the file. `fails_fast` tries once, briefly.
Reply head(const Request& request, bool fails_fast);

// Resumes if interrupted. Throws unless `path` now has exactly `size` bytes, and the SHA-256 in
// hexadecimal, if that is not empty.
void download(const Request& request, const fs::path& path, int64_t size, std::string_view sha256,
              std::string_view label);

}  // namespace swav::hub
