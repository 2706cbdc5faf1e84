#include "hub/http.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <thread>

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include "base/counter.h"
#include "base/error.h"
#include "base/log.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "launch/placement.h"
#include "launch/signals.h"
#include "remote/curl.h"

namespace swav::hub {
namespace {

constexpr int max_tries = 6;
constexpr int max_wait_seconds = 600;  // The hub's windows are of five minutes.

void back_off(const Reply& reply, int failures) {
  const int asked = reply.seconds_to_wait();
  if (asked > max_wait_seconds) {
    throw Error(
        "the Hugging Face hub asks for a wait of {} ({}); try again then, or set HF_TOKEN for a "
        "higher limit",
        format_seconds(asked), reply.problem());
  }
  if (asked > 0) log::info("waiting {}, as the hub asks", format_seconds(asked));
  wait_for(asked + 0.25 * (1 << failures));
}

class Sha256 {
 public:
  Sha256() { EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr); }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::array<unsigned char, 32> digest{};
    EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, ""));
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

double timeout_from(const char* name) {
  const double seconds = std::strtod(variable({name}).c_str(), nullptr);
  return seconds > 0 ? seconds : 10;
}

// One request, with its redirects.
struct Exchange {
  double silence_limit;  // in seconds
  long connect_limit;
  // Takes the body's bytes from `offset` on. Without it, the request is a HEAD.
  std::function<void(std::string_view)> sink;
  int64_t offset = 0;

  Reply reply;
  int64_t position = 0;  // in the file, of the next byte to arrive
  bool has_enough = false;
  Stopwatch silence;
  std::exception_ptr thrown;  // It must not unwind through libcurl.

  static size_t on_header(char* bytes, size_t, size_t count, Exchange* self) {
    const std::string_view line = trim({bytes, count});
    auto& headers = self->reply.headers;
    self->silence.restart();
    if (line.starts_with("HTTP/")) {
      self->reply.status = parse_int(line.substr(line.find(' ') + 1, 3)).value_or(0);
      std::erase_if(headers, [](const auto& header) { return !header.first.starts_with("x-"); });
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      headers[lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    } else if (self->sink) {
      // A server may ignore the range, and send the whole file.
      const bool is_part =
          headers["content-range"].starts_with(fmt::format("bytes {}-", self->offset));
      if (self->reply.status == 206 && !is_part) return 0;
      self->position = is_part ? self->offset : 0;
    } else {
      // The address of a large file may be signed for GET alone.
      self->has_enough = headers.contains("x-linked-size");
    }
    return self->has_enough ? 0 : count;
  }

  static size_t on_body(char* bytes, size_t, size_t count, Exchange* self) {
    self->silence.restart();
    if (self->reply.status / 100 != 2) return count;
    const int64_t known = std::clamp<int64_t>(self->offset - self->position, 0, count);
    self->position += count;
    try {
      self->sink({bytes + known, count - known});
      return count;
    } catch (...) {
      self->thrown = std::current_exception();
      return 0;
    }
  }

  static int on_tick(Exchange* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return launch::stop_requested() || self->silence.seconds() > self->silence_limit;
  }

  Reply perform(const Request& request) {
    std::array<char, CURL_ERROR_SIZE> detail{};
    const remote::Curl curl;
    curl.aim_at(request.url);
    curl.set_text(CURLOPT_XOAUTH2_BEARER, request.token);
    if (!request.token.empty()) curl.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    if (offset > 0) curl.set_text(CURLOPT_RANGE, fmt::format("{}-", offset));
    curl.set(CURLOPT_NOBODY, sink ? 0L : 1L);
    curl.set(CURLOPT_FOLLOWLOCATION, 1L);
    curl.set(CURLOPT_MAXREDIRS, 10L);
    curl.set(CURLOPT_CONNECTTIMEOUT, connect_limit);
    curl.set(CURLOPT_ERRORBUFFER, detail.data());
    curl.set(CURLOPT_HEADERFUNCTION, on_header);
    curl.set(CURLOPT_WRITEFUNCTION, on_body);
    curl.set(CURLOPT_XFERINFOFUNCTION, on_tick);
    curl.set(CURLOPT_NOPROGRESS, 0L);
    for (const auto key : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA})
      curl.set(key, this);

    const CURLcode code = curl_easy_perform(curl.get());
    if (thrown) std::rethrow_exception(thrown);
    wait_for(0);
    if (code == CURLE_ABORTED_BY_CALLBACK) {
      reply.failure = "no answer for " + format_seconds(silence_limit);
    } else if (code != CURLE_OK && !has_enough) {
      reply.failure = detail[0] ? detail.data() : curl_easy_strerror(code);
    }
    return reply;
  }
};

}  // namespace

std::string variable(std::initializer_list<const char*> names, std::string fallback) {
  for (const char* name : names) {
    if (const auto value = launch::process_environment(name)) return *value;
  }
  return fallback;
}

bool is_switched_on(const char* name) {
  const std::string value = lowercase(variable({name}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

void wait_for(double seconds) {
  for (const Stopwatch waited; !launch::stop_requested();) {
    if (waited.seconds() >= seconds) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  throw Interrupted("stopped while fetching from the Hugging Face hub");
}

std::string Reply::problem() const {
  return failure.empty() ? fmt::format("HTTP status {}", status) : failure;
}

int Reply::seconds_to_wait() const {
  if (const auto limit = headers.find("ratelimit"); status == 429 && limit != headers.end()) {
    const std::string& text = limit->second;
    if (const size_t at = text.rfind("t="); at != std::string::npos)
      return std::max(
          parse_int(text.substr(at + 2, text.find_first_of(";, ", at) - at - 2)).value_or(0), 0);
  }
  const auto after = headers.find("retry-after");
  if (after == headers.end()) return 0;
  if (const std::optional<int> seconds = parse_int(after->second)) return std::max(*seconds, 0);
  return static_cast<int>(std::clamp<time_t>(
      curl_getdate(after->second.c_str(), nullptr) - time(nullptr), 0, INT32_MAX));
}

Reply head(const Request& request, bool fails_fast) {
  for (int tries = 1;; ++tries) {
    Reply reply =
        Exchange{timeout_from("HF_HUB_ETAG_TIMEOUT"), fails_fast ? 3 : 10}.perform(request);
    // A busy hub is worth waiting for, and a missing network is not.
    if (!reply.is_transient() || fails_fast || tries >= (reply.status ? max_tries : 2))
      return reply;
    if (reply.status) log::warn("the Hugging Face hub failed ({}); trying again", reply.problem());
    back_off(reply, tries);
  }
}

void download(const Request& request, const fs::path& path, int64_t size, std::string_view sha256,
              std::string_view label) {
  AtomicFile file(path);
  Sha256 hasher;
  const bool shows_bar = !is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS");
  Counter bar(size, [&](int64_t bytes, const std::string& left) {
    const std::string lead = log::terminal_width() > 0
                                 ? fmt::format("[{:<24}]", std::string(24 * bytes / size, '='))
                                 : fmt::format("{}:", label);
    return fmt::format("{} {:.0f} of {:.0f} MB, {} left", lead, bytes / 1e6, size / 1e6, left);
  });
  if (size >= 1'000'000) log::info("downloading {} ({:.0f} MB)", label, size / 1e6);
  int64_t done = 0;
  const auto append = [&](std::string_view bytes) {
    if (std::ssize(bytes) > size - done) {
      throw Error(
          "{} is longer than the {} that the hub announced; check HF_ENDPOINT and any proxy", label,
          count_of(size, "byte"));
    }
    file.write(bytes);
    hasher.add(bytes);
    done += std::ssize(bytes);
    if (shows_bar) bar.show(done);
  };
  for (int failures = 0; done < size;) {
    const int64_t start = done;
    Reply reply =
        Exchange{timeout_from("HF_HUB_DOWNLOAD_TIMEOUT"), 10, append, start}.perform(request);
    if (done == size) break;
    if (reply.status / 100 == 2 && reply.failure.empty()) reply.failure = "it ended early";
    if (!reply.is_transient()) {
      throw InputError(
          "cannot download {} ({}); check HF_TOKEN, and that no firewall blocks the "
          "hosts that the hub redirects to",
          label, reply.problem());
    }
    failures = done > start ? 1 : failures + 1;
    if (failures == max_tries) {
      throw Error("cannot download {} ({}); check the network, and run the same command again",
                  label, reply.problem());
    }
    log::warn("{} stopped after {} ({}); trying again", label, count_of(done, "byte"),
              reply.problem());
    back_off(reply, failures);
  }
  if (!sha256.empty() && hasher.finish() != sha256) {
    throw Error(
        "{} arrived damaged: it lacks the SHA-256 that the hub announced; check HF_ENDPOINT and "
        "any proxy, and run the same command again",
        label);
  }
  file.commit();
}

}  // namespace swav::hub
