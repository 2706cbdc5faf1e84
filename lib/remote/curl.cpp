#include "remote/curl.h"

#include "base/error.h"
#include "launch/placement.h"

namespace swav::remote {

Curl::Curl() {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  handle_.reset(curl_easy_init());
  if (!handle_) throw Error("cannot start libcurl");
}

void Curl::aim_at(const std::string& url) const {
  curl_easy_reset(get());
  set_text(CURLOPT_URL, url);
  set_text(CURLOPT_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  set_text(CURLOPT_USERAGENT, "swav-train");
  // The later ones take precedence.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"})
    set_text(CURLOPT_CAINFO, launch::process_environment(name).value_or(""));
  set_text(CURLOPT_CAPATH, launch::process_environment("SSL_CERT_DIR").value_or(""));
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_QUICK_EXIT, 1L);  // Otherwise it waits for a name server that does not answer.
}

void Curl::set_text(CURLoption key, const std::string& text) const {
  if (!text.empty()) set(key, text.c_str());
}

}  // namespace swav::remote
