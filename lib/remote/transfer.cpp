#include "remote/transfer.h"

#include <algorithm>
#include <memory>

#include <fmt/format.h>

#include "base/text.h"
#include "remote/curl.h"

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

}  // namespace

Response transfer(const Request& request, uint64_t limit) {
  thread_local const Curl curl;
  curl.aim_at(request.url);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(nullptr, curl_slist_free_all);
  for (const auto& [name, value] : request.headers)
    headers.reset(curl_slist_append(headers.release(), fmt::format("{}: {}", name, value).c_str()));
  Receiver receiver{limit};
  curl.set_text(CURLOPT_CAINFO, request.certificates);
  curl.set(CURLOPT_HTTPHEADER, headers.get());
  curl.set(CURLOPT_PATH_AS_IS, 1L);
  curl.set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl.set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl.set(CURLOPT_LOW_SPEED_TIME, silent_seconds);
  curl.set(CURLOPT_BUFFERSIZE, 256L << 10);
  curl.set(CURLOPT_HEADERFUNCTION, Receiver::on_header);
  curl.set(CURLOPT_WRITEFUNCTION, Receiver::on_body);
  curl.set(CURLOPT_HEADERDATA, &receiver);
  curl.set(CURLOPT_WRITEDATA, &receiver);

  const CURLcode code = curl_easy_perform(curl.get());
  Response& response = receiver.response;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &redirect);
  response.redirect = redirect ? redirect : "";
  if (code != CURLE_OK && !response.is_cut_off) response.failure = curl_easy_strerror(code);
  response.is_hopeless = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_URL_MALFORMAT ||
                         code == CURLE_SSL_CACERT_BADFILE || code == CURLE_UNSUPPORTED_PROTOCOL;
  return std::move(response);
}

}  // namespace swav::remote
