#pragma once

#include <memory>
#include <string>

#include <curl/curl.h>

namespace swav::remote {

// A handle of libcurl, which keeps its connections between requests.
class Curl {
 public:
  Curl();

  // Forgets the last request's options, and sets those that all share, such as the certificates.
  void aim_at(const std::string& url) const;

  void set(CURLoption key, auto value) const { curl_easy_setopt(get(), key, value); }
  void set_text(CURLoption key, const std::string& text) const;  // unless it is empty
  CURL* get() const { return handle_.get(); }

 private:
  std::unique_ptr<CURL, void (*)(CURL*)> handle_{nullptr, curl_easy_cleanup};
};

}  // namespace swav::remote
