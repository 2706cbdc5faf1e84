#include "remote/client.h"

#include <atomic>
#include <cmath>
#include <mutex>
#include <thread>

#include <pugixml.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "base/url.h"
#include "launch/signals.h"
#include "remote/signature.h"

namespace swav::remote {
namespace {

constexpr double usual_outage_seconds = 120;
constexpr double first_contact_seconds = 10;  // A server that has never answered may be mistyped.
constexpr double longest_pause = 10;
constexpr uint64_t error_bytes = 1 << 16;
constexpr int most_redirects = 5;

struct Session {
  std::mutex mutex;
  std::map<std::string, std::string> regions;  // by bucket, where it is not the configured one
  std::atomic<bool> has_had_answer = false;
  std::atomic<bool> has_warned = false;
  std::atomic<bool> has_given_up = false;  // so that no other request waits as long again
};

// These are never destroyed, since threads may still fetch as the program ends.
Session& session() {
  static auto* const shared = new Session;
  return *shared;
}

const AwsSettings& aws() {
  static const auto* const settings = new AwsSettings(AwsSettings::find());
  return *settings;
}

std::string origin_of(const std::string& url) {
  return url.substr(0, url.find('/', url.find("://") + 3));
}

std::string bucket_of(const std::string& url) { return origin_of(url).substr(url.find("://") + 3); }

std::string region_of(const std::string& url) {
  const std::scoped_lock lock(session().mutex);
  return session().regions.try_emplace(bucket_of(url), aws().region).first->second;
}

Request request_for(const Fetch& wanted) {
  const std::string& url = wanted.url;
  if (!is_s3(url)) return {uri_encode(with_secrets(url), "%:/?@[]!$&'()*+,;="), wanted.headers};
  const std::string region = region_of(url);
  const std::string key = url.substr(std::min(origin_of(url).size() + 1, url.size()));
  Request request{aws().url_of(uri_encode(bucket_of(url)), region) + '/' + uri_encode(key, "/"),
                  wanted.headers, aws().certificates};
  for (char separator = '?'; const auto& [name, value] : wanted.query)
    request.url += fmt::format("{}{}={}", std::exchange(separator, '&'), name, uri_encode(value));
  if (!aws().key_id.empty()) sign(request, aws(), region, std::time(nullptr));
  return request;
}

// A word of S3's error. No other part is shown, since it may quote the credentials.
std::string error_field(const Response& response, const char* name) {
  pugi::xml_document document;
  if (response.status < 300 || !document.load_buffer(response.body.data(), response.body.size()))
    return "";
  const std::string word = document.child("Error").child_value(name);
  return word == uri_encode(word) ? word : "";
}

std::string status_text(const Response& response) {
  const std::string code = error_field(response, "Code");
  return fmt::format("HTTP status {}{}{}", response.status, code.empty() ? "" : ", ", code);
}

// Remembers the region that the response names, if the request had another.
bool learns_region(const std::string& url, const std::string& used, const Response& response) {
  if (response.status / 100 != 3 && response.status != 400) return false;
  std::string region = response.header("x-amz-bucket-region");
  if (region.empty()) region = error_field(response, "Region");
  if (region.empty() || region == used ||
      region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos)
    return false;
  const std::scoped_lock lock(session().mutex);
  session().regions[bucket_of(url)] = region;
  return true;
}

// Empty unless another try may help.
std::string passing_fault(const Fetch& wanted, const Response& response) {
  if (!response.failure.empty()) return response.is_hopeless ? "" : response.failure;
  const long status = response.status;
  if (status / 100 == 2) return wanted.find_fault ? wanted.find_fault(response) : "";
  const bool may_pass = status == 408 || status == 429 || (status >= 500 && status != 501) ||
                        error_field(response, "Code") == "RequestTimeout";
  return may_pass ? status_text(response) : "";
}

void refuse_lasting_fault(const std::string& url, const Response& response) {
  if (response.is_hopeless) {
    throw InputError(
        "cannot reach {}: {}; check the address, and name a private authority's certificates in "
        "AWS_CA_BUNDLE or SSL_CERT_FILE",
        identity_of(url), response.failure);
  }
  if (!response.redirect.empty()) {
    throw InputError("{} redirects to {}, and no other server is contacted; give that address",
                     identity_of(url), without_secrets(origin_of(response.redirect)));
  }
  const std::string code = error_field(response, "Code");
  if (is_s3(url) && (code == "InvalidAccessKeyId" || code == "SignatureDoesNotMatch" ||
                     code.find("Token") != std::string::npos || code == "RequestTimeTooSkewed")) {
    throw InputError(
        "the credentials were refused for {} ({}); check or renew AWS_ACCESS_KEY_ID and the "
        "others, "
        "or AWS_PROFILE, and check this machine's clock",
        identity_of(url), code);
  }
  for (const long usable : {200, 206, 401, 403, 404, 410, 416}) {
    if (response.status == usable) return;
  }
  throw InputError("cannot read {} ({}); check the address", identity_of(url),
                   status_text(response));
}

double outage_seconds() {
  const std::optional<std::string> text = launch::process_environment("SWAV_OUTAGE_SECONDS");
  if (!text) return session().has_had_answer ? usual_outage_seconds : first_contact_seconds;
  if (const std::optional<int> seconds = parse_int(*text); seconds && *seconds >= 0)
    return *seconds;
  throw InputError("SWAV_OUTAGE_SECONDS must be an integer from 0, got {}", *text);
}

// Exponential back-off with jitter. Throws if the fault has lasted too long.
void pause_after(const std::string& url, const std::string& fault, int failures,
                 const Stopwatch& since_first) {
  const double patience = outage_seconds();
  const auto must_stop = [] { return session().has_given_up || launch::stop_requested(); };
  if (since_first.seconds() >= patience || must_stop()) {
    session().has_given_up = true;
    throw Unavailable(
        "cannot read {} ({}); check the address and the server, then run the same command again",
        identity_of(url), fault);
  }
  if (since_first.seconds() > 2 && !session().has_warned.exchange(true)) {
    log::write(log::Level::rank_warning,
               fmt::format("cannot read {} ({}); trying again for {}", identity_of(url), fault,
                           format_seconds(patience)));
  }
  const double jitter = hash(fmt::to_string(since_first.seconds())) % 1024 / 1024.0;
  const double end =
      since_first.seconds() + jitter * std::min(0.05 * std::exp2(failures), longest_pause);
  while (since_first.seconds() < std::min(end, patience) && !must_stop())
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

Response fetch(const Fetch& wanted) {
  std::optional<Stopwatch> since_first;
  std::string moved_to;
  for (int failures = 0, redirects = 0;;) {
    const std::string region = is_s3(wanted.url) ? region_of(wanted.url) : "";
    Request request = request_for(wanted);
    if (!moved_to.empty()) request.url = moved_to;
    Response response = transfer(request, std::max(wanted.limit, error_bytes));
    if (response.status / 100 == 2) session().has_had_answer = true;
    if (const std::string fault = passing_fault(wanted, response); !fault.empty()) {
      pause_after(wanted.url, fault, failures++,
                  since_first ? *since_first : since_first.emplace());
      continue;
    }
    if (redirects++ < most_redirects) {
      if (is_s3(wanted.url) && learns_region(wanted.url, region, response)) continue;
      moved_to = response.redirect;
      if (!is_s3(wanted.url) && moved_to.starts_with(origin_of(request.url) + '/')) continue;
    }
    refuse_lasting_fault(wanted.url, response);
    return response;
  }
}

std::string explain_refusal(const std::string& url, const Response& response) {
  const std::string status = status_text(response);
  if (error_field(response, "Code") == "NoSuchBucket")
    return "there is no such bucket; check its name and AWS_ENDPOINT_URL";
  if (response.status == 404 || response.status == 410)
    return is_s3(url) ? "there is no such object or prefix"
                      : "there is no such file, and a folder's URL must end in a slash";
  if (!is_s3(url)) {
    return fmt::format(
        "access is denied ({}); a signed URL may have expired, and no config keeps its signature, "
        "so give the whole URL each time",
        status);
  }
  return fmt::format("access is denied ({}); {}", status,
                     aws().key_id.empty()
                         ? "the request was anonymous, so set AWS_PROFILE or AWS_ACCESS_KEY_ID"
                         : "the credentials need the rights s3:GetObject and s3:ListBucket");
}

bool has_had_answer() { return session().has_had_answer; }

std::string identity_of(const std::string& url) {
  if (!is_s3(url) || aws().endpoint.empty()) return url;
  return fmt::format("{} at {}", url, without_secrets(aws().endpoint));
}

}  // namespace swav::remote
