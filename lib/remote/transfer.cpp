#include "remote/transfer.h"

#include <algorithm>
#include <memory>

#include <curl/curl.h>

#include "base/error.h"
#include "base/text.h"
#include "launch/placement.h"

namespace swav::remote {
namespace {

constexpr long connect_seconds = 10;
constexpr long silent_seconds = 20;

struct Receiver {
  uint64_t limit;
  Response response;

  static size_t on_header(char* bytes, size_t /*size*/, size_t count, Receiver* self) {
    const std::string_view line = trim({bytes, count});
    if (const size_t colon = line.find(':'); colon != std::string_view::npos)
      self->response.headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    return count;
  }

  static size_t on_body(char* bytes, size_t /*size*/, size_t count, Receiver* self) {
    std::string& body = self->response.body;
    const size_t taken = std::min(count, self->limit - body.size());
    body.append(bytes, taken);
    self->response.is_cut_off = taken < count;
    return taken;
  }
};

CURL* handle_of_thread() {
  [[maybe_unused]] static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  thread_local const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  if (!handle) throw Error("cannot start libcurl");
  curl_easy_reset(handle.get());
  return handle.get();
}

}  // namespace

Response transfer(const Request& request, uint64_t limit) {
  CURL* curl = handle_of_thread();
  const auto set = [&](CURLoption key, auto value) { curl_easy_setopt(curl, key, value); };
  const auto set_text = [&](CURLoption key, const std::string& text) {
    if (!text.empty()) set(key, text.c_str());
  };
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : request.headers)
    headers.reset(curl_slist_append(headers.release(), fmt::format("{}: {}", name, value).c_str()));
  Receiver receiver{limit};
  set_text(CURLOPT_URL, request.url);
  set_text(CURLOPT_PROTOCOLS_STR, "http,https");
  set_text(CURLOPT_USERAGENT, "swav-train");
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"})
    set_text(CURLOPT_CAINFO, launch::process_environment(name).value_or(""));
  set_text(CURLOPT_CAINFO, request.certificates);
  set_text(CURLOPT_CAPATH, launch::process_environment("SSL_CERT_DIR").value_or(""));
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, silent_seconds);
  set(CURLOPT_BUFFERSIZE, 256L << 10);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_HEADERFUNCTION, Receiver::on_header);
  set(CURLOPT_WRITEFUNCTION, Receiver::on_body);
  set(CURLOPT_HEADERDATA, &receiver);
  set(CURLOPT_WRITEDATA, &receiver);

  const CURLcode code = curl_easy_perform(curl);
  Response& response = receiver.response;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  response.redirect = redirect ? redirect : "";
  if (code != CURLE_OK && !response.is_cut_off) response.failure = curl_easy_strerror(code);
  response.is_hopeless = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_URL_MALFORMAT ||
                         code == CURLE_SSL_CACERT_BADFILE || code == CURLE_UNSUPPORTED_PROTOCOL;
  return std::move(response);
}

}  // namespace swav::remote
