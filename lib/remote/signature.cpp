#include "remote/signature.h"

#include <array>
#include <cctype>
#include <ranges>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

namespace swav::remote {
namespace {

using Digest = std::array<unsigned char, 32>;

std::string as_hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256_of(std::string_view text) {
  Digest digest{};
  EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr);
  return as_hex(digest);
}

Digest hmac(const auto& key, std::string_view text) {
  Digest digest{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(), nullptr);
  return digest;
}

}  // namespace

std::string uri_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_plain = (byte < 128 && std::isalnum(byte) != 0) ||
                          std::string_view("-._~").find(c) != std::string_view::npos ||
                          kept.find(c) != std::string_view::npos;
    encoded += is_plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

void sign(Request& request, const AwsSettings& settings, const std::string& region, time_t now) {
  const std::string& url = request.url;
  const size_t host = url.find("://") + 3;
  const size_t path = url.find('/', host);
  const size_t query = std::min(url.find('?'), url.size());
  std::tm parts{};
  std::string time(16, '\0');
  std::strftime(time.data(), time.size() + 1, "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
  const std::string payload = sha256_of("");

  Headers& headers = request.headers;
  headers["host"] = url.substr(host, path - host);
  headers["x-amz-content-sha256"] = payload;
  headers["x-amz-date"] = time;
  if (!settings.token.empty()) headers["x-amz-security-token"] = settings.token;
  std::string lines;
  for (const auto& [name, value] : headers) lines += fmt::format("{}:{}\n", name, value);
  const std::string names = fmt::to_string(fmt::join(std::views::keys(headers), ";"));
  const std::string canonical =
      fmt::format("GET\n{}\n{}\n{}\n{}\n{}", url.substr(path, query - path),
                  url.substr(std::min(query + 1, url.size())), lines, names, payload);

  const std::string day = time.substr(0, 8);
  const std::string scope = fmt::format("{}/{}/s3/aws4_request", day, region);
  const Digest key =
      hmac(hmac(hmac(hmac("AWS4" + settings.secret, day), region), "s3"), "aws4_request");
  const Digest signature =
      hmac(key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, scope, sha256_of(canonical)));
  headers["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{},SignedHeaders={},Signature={}",
                  settings.key_id, scope, names, as_hex(signature));
}

}  // namespace swav::remote
