#include "hub/hub.h"

#include <csignal>
#include <future>
#include <map>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_exception.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <sys/wait.h>

#include "base/error.h"
#include "base/hash.h"
#include "hub/http.h"
#include "hub/name.h"
#include "launch/signals.h"
#include "tests/hub/mock_server.h"
#include "tests/support/process.h"

namespace swav::hub {
namespace {

using Catch::Matchers::ContainsSubstring;
using test::occurrences;

auto says(const std::string& part) {
  return Catch::Matchers::MessageMatches(ContainsSubstring(part));
}

std::string http(int status, std::string_view headers, size_t size = 0,
                 std::string_view body = "") {
  return fmt::format("HTTP/1.1 {} X\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}", status,
                     headers, size, body);
}

std::string file_in(const std::string& request) {
  const std::string path = request.substr(0, request.find(" HTTP/"));
  return path.substr(path.rfind('/') + 1);
}

// Redirects as the real hub does: small files within itself, and weights to another server.
struct MockHub {
  MockHub() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH",
                             "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT",
                             "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN"})
      unsetenv(name);
    setenv("no_proxy", "*", 1);
    setenv("HF_HOME", home.path().c_str(), 1);
    setenv("HF_ENDPOINT", (front.url() + "/").c_str(), 1);
  }

  std::string answer(const std::string& request) {
    if (!forced.empty()) return forced;
    if (first_answer) return *std::exchange(first_answer, std::nullopt);
    const std::string file = file_in(request);
    if (!files.contains(file))
      return http(
          404, is_proxy ? "" : "X-Error-Code: EntryNotFound\r\nX-Repo-Commit: " + commit + "\r\n");
    const std::string& bytes = files[file];
    if (occurrences(request, " /small/") > 0)
      return http(200, "", bytes.size(), request.starts_with("GET") ? bytes : "");
    const std::string about = fmt::format("X-Repo-Commit: {}\r\nX-Linked-Etag: \"{}\"\r\n", commit,
                                          etag.value_or(fmt::format("{:x}", hash(bytes))));
    if (file.ends_with(".json")) return http(307, about + "Location: /small/" + file + "\r\n");
    return http(302, fmt::format("{}X-Linked-Size: {}\r\nLocation: {}/{}\r\n", about, bytes.size(),
                                 storage.url(), file));
  }

  std::string send_weights(const std::string& request) {
    if (!request.starts_with("GET")) return http(403, "");
    if (first_download) return *std::exchange(first_download, std::nullopt);
    const std::string& bytes = files[file_in(request)];
    if (!takes_ranges || occurrences(request, "Range: bytes=4-") == 0)
      return http(200, "", bytes.size(), bytes);
    return http(206, "Content-Range: bytes 4-9/10\r\n", 6, bytes.substr(4));
  }

  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files = {{"config.json", "{}"},
                                              {"model.safetensors", "0123456789"}};
  std::string forced;
  std::optional<std::string> first_answer;
  std::optional<std::string> first_download;
  std::optional<std::string> etag;
  bool is_proxy = false;
  bool takes_ranges = true;
  test::Scratch home;
  fs::path folder = home / "hub/models--o--m";
  test::MockServer storage{[this](const std::string& request) { return send_weights(request); }};
  test::MockServer front{[this](const std::string& request) { return answer(request); }};
};

std::string fetch_weights() { return read_file(fetch("hf:o/m").folder / "model.safetensors"); }

TEST_CASE("a name has an owner, a model and perhaps a revision") {
  CHECK(parse_name("hf:timm/resnet18.a1_in1k").revision == "main");
  CHECK(parse_name("hf:o/m@refs/pr/1").revision == "refs/pr/1");
  CHECK_FALSE(is_name("runs/hf:o/m"));
  for (const char* bad : {"hf:", "hf:m", "hf:o/", "hf:../m", "hf:o/..", "hf:o/m/x", "hf:o/m@",
                          "hf:o/m@../x", "hf:o/m@/x", "hf:o@x/m", "hf:o--p/m", "hf:o/m?x"})
    CHECK_THROWS_MATCHES(parse_name(bad), InputError, says("hf:OWNER/NAME"));
}

TEST_CASE_METHOD(MockHub, "a model lands in the layout of the hub's cache") {
  const Snapshot snapshot = fetch("hf:o/m");
  CHECK(snapshot.name == "hf:o/m@" + commit);
  CHECK(snapshot.folder == folder / "snapshots" / commit);
  CHECK(read_file(snapshot.folder / "model.safetensors") == "0123456789");
  CHECK(fs::read_symlink(snapshot.folder / "config.json") ==
        fmt::format("../../blobs/{:x}", hash("{}")));
  CHECK(read_file(folder / "refs/main") == commit);
  CHECK(fs::exists(folder / ".no_exist" / commit / "preprocessor_config.json"));

  front.take_requests();
  CHECK(fetch(snapshot.name).folder == snapshot.folder);
  CHECK(front.take_requests().empty());

  commit = std::string(40, 'b');
  CHECK(fetch("hf:o/m").name == "hf:o/m@" + commit);
  CHECK(occurrences(front.take_requests(), "GET ") == 0);
}

TEST_CASE_METHOD(MockHub, "a revision may have slashes") {
  fetch("hf:o/m@refs/pr/1");
  CHECK_THAT(front.take_requests(), ContainsSubstring("/o/m/resolve/refs%2Fpr%2F1/"));
  CHECK(read_file(folder / "refs/refs/pr/1") == commit);
}

TEST_CASE_METHOD(MockHub, "the token goes to the hub alone") {
  home.write("token", "secret\n");
  fetch("hf:o/m");
  const std::string requests = front.take_requests();
  CHECK(occurrences(requests, "Bearer secret\r\n") == occurrences(requests, " HTTP/"));
  CHECK_THAT(storage.take_requests(), ContainsSubstring("GET") && !ContainsSubstring("secret"));
}

TEST_CASE_METHOD(MockHub, "the token is found and withheld as huggingface_hub does it") {
  setenv("HUGGING_FACE_HUB_TOKEN", "secret", 1);
  fetch("hf:o/m");
  CHECK_THAT(front.take_requests(), ContainsSubstring("Bearer secret"));
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  fetch("hf:o/m");
  CHECK_THAT(front.take_requests(), ContainsSubstring("HEAD") && !ContainsSubstring("secret"));
}

TEST_CASE_METHOD(MockHub, "a download is kept only if it has the announced hash") {
  files.erase("config.json");
  etag = "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";
  first_download = http(200, "", 10, "0123456780");
  CHECK_THROWS_MATCHES(fetch("hf:o/m"), Error, says("SHA-256"));
  CHECK(fs::is_empty(folder / "blobs"));
  first_download = http(200, "", 10, "0123");
  CHECK(fetch_weights() == "0123456789");
}

TEST_CASE_METHOD(MockHub, "a proxy's 404 is not remembered") {
  is_proxy = true;
  const Snapshot snapshot = fetch("hf:o/m");
  files["preprocessor_config.json"] = "{ }";
  CHECK(read_file(fetch(snapshot.name).folder / "preprocessor_config.json") == "{ }");

  files = {{"config.json", R"({"pretrained_cfg": {}})"}, {"model.safetensors", "1"}};
  const Snapshot complete = fetch("hf:timm/m");
  front.take_requests();
  fetch(complete.name);
  CHECK(front.take_requests().empty());
}

TEST_CASE_METHOD(MockHub, "a rate limit is waited for as long as the hub asks") {
  CHECK(Reply{.status = 429, .headers = {{"ratelimit", R"("resolvers";r=0;t=55)"}}}
            .seconds_to_wait() == 55);
  CHECK(Reply{.status = 429, .headers = {{"retry-after", "7"}}}.seconds_to_wait() == 7);
  first_answer = http(429, "Retry-After: 86400\r\n");
  CHECK_THROWS_MATCHES(fetch("hf:o/m"), Error, says("asks for a wait"));
  first_answer = http(429, "Retry-After: 1\r\n");
  CHECK(fetch_weights() == "0123456789");
}

TEST_CASE_METHOD(MockHub, "weights are safetensors, or else a PyTorch file") {
  files = {{"pytorch_model.bin", "old"}};
  CHECK(read_file(fetch("hf:o/m").folder / "pytorch_model.bin") == "old");
  files = {{"model.safetensors.index.json", "{}"}};
  CHECK_THROWS_MATCHES(fetch("hf:o/sharded"), InputError, says("shards"));
  files.clear();
  CHECK_THROWS_MATCHES(fetch("hf:o/empty"), InputError, says("neither"));
}

TEST_CASE_METHOD(MockHub, "a cut download resumes") {
  takes_ranges = GENERATE(true, false);
  first_download = http(200, "", 10, "0123");
  CHECK(fetch_weights() == "0123456789");
  CHECK_THAT(storage.take_requests(), ContainsSubstring("Range: bytes=4-"));
}

TEST_CASE_METHOD(MockHub, "a busy or silent server is asked again") {
  setenv("HF_HUB_ETAG_TIMEOUT", "1500000000", 1);
  setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1", 1);
  first_download = GENERATE(http(503, "", 4, "busy"), std::string());
  CHECK(fetch_weights() == "0123456789");
}

TEST_CASE_METHOD(MockHub, "a file of the wrong size is not kept") {
  files.erase("config.json");
  first_download = http(200, "", 11, "0123456789x");
  CHECK_THROWS_MATCHES(fetch("hf:o/m"), Error, says("longer than"));
  CHECK(fs::is_empty(folder / "blobs"));
}

TEST_CASE_METHOD(MockHub, "fetches at the same time make one download") {
  first_download = http(200, "", 10, "0123");
  auto other = std::async(std::launch::async, fetch_weights);
  CHECK(fetch_weights() == other.get());
  CHECK(occurrences(storage.take_requests(), "GET ") == 2);  // one, and its rest
}

TEST_CASE_METHOD(MockHub, "without the hub, the cache serves") {
  fetch("hf:o/m");
  front.take_requests();
  const auto unanswered = launch::Socket::reserve_port();
  if (GENERATE(true, false)) {
    setenv("HF_HUB_OFFLINE", "1", 1);
  } else {
    setenv("HF_ENDPOINT", fmt::format("http://127.0.0.1:{}", unanswered.port()).c_str(), 1);
  }
  CHECK(fetch_weights() == "0123456789");
  CHECK_THROWS_MATCHES(fetch("hf:o/other"), InputError, says("hf download o/other"));
  CHECK(front.take_requests().empty());
}

TEST_CASE_METHOD(MockHub, "a cache that cannot take a newer commit serves the older") {
  const Snapshot older = fetch("hf:o/m");
  commit = std::string(40, 'b');
  home.write(folder / "snapshots" / commit, "");  // Permissions would not stop root.
  CHECK(fetch("hf:o/m").name == older.name);
}

TEST_CASE_METHOD(MockHub, "a refusal has a remedy") {
  for (const auto& [reply, remedy] : std::map<std::string, std::string>{
           {http(401, ""), "set HF_TOKEN"},
           {http(403, "X-Error-Code: GatedRepo\r\n"), "accept the model's terms"},
           {http(404, "X-Error-Code: RepoNotFound\r\n"), "check the name"},
           {http(404, "X-Error-Code: RevisionNotFound\r\n"), "no revision main"},
           {http(200, "", 1), "HF_ENDPOINT"},
           {http(200, "X-Repo-Commit: ../x\r\nETag: e\r\n", 1), "no valid commit"},
           {http(200, "X-Repo-Commit: " + commit + "\r\nETag: ../x\r\n", 1), "no valid commit"}}) {
    forced = reply;
    CHECK_THROWS_MATCHES(fetch("hf:o/m"), InputError, says(remedy));
  }
  CHECK(fs::is_empty(home.path()));
}

TEST_CASE_METHOD(MockHub, "a stop signal ends a download") {
  setenv("HF_HUB_DOWNLOAD_TIMEOUT", "1000", 1);
  files.erase("config.json");
  first_download = "";
  const pid_t child = fork();  // A process never forgets a stop signal.
  if (child == 0) {
    launch::catch_stop_signals();
    try {
      fetch("hf:o/m");
    } catch (const Interrupted&) {
      _exit(exit_status::stopped);
    } catch (...) {
      _exit(exit_status::failed);
    }
    _exit(exit_status::finished);
  }
  CHECK(test::eventually([&] { return !storage.take_requests().empty(); }));
  kill(child, SIGINT);
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == exit_status::stopped);
  CHECK(fs::is_empty(folder / "blobs"));
}

}  // namespace
}  // namespace swav::hub
