#include "hub/hub.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <optional>
#include <random>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "hub/http.h"
#include "hub/name.h"
#include "launch/signals.h"

namespace swav::hub {
namespace {

constexpr std::array config_files = {"config.json", "preprocessor_config.json"};
constexpr std::array weight_files = {"model.safetensors", "pytorch_model.bin"};  // best first

bool is_present(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent);
}

std::string first_line(const fs::path& file) {
  if (!is_present(file) || access(file.c_str(), R_OK) != 0) return "";
  const std::string text(trim(read_file(file)));
  return text.substr(0, text.find_first_of("\r\n"));
}

// Ignores failure: the file only saves a later request, and the cache may be read-only.
void try_to_write(const fs::path& file, std::string_view text) try {
  make_folder(file.parent_path());
  write_atomically(file, text);
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

// Waits for whoever downloads the same file. Returns nothing where the file system has no locks.
std::optional<FileDescriptor> lock_blob(const fs::path& file, std::string_view label) {
  std::error_code read_only;
  fs::create_directories(file.parent_path(), read_only);
  FileDescriptor descriptor(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  for (int turn = 0; !launch::stop_requested(); ++turn) {
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
    if (errno != EWOULDBLOCK) break;
    if (turn == 10) log::info("waiting for another process that downloads {}", label);
    usleep(100'000);
  }
  return std::nullopt;
}

struct RemoteFile {
  std::string commit;
  std::string etag;
  int64_t size;
};

class Repository {
 public:
  explicit Repository(const Name& name)
      : id_(name.owner + "/" + name.model), revision_(name.revision) {
    const fs::path home = expand_home(
        variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
    cache_ = fs::absolute(
        expand_home(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")));
    folder_ = cache_ / fmt::format("models--{}--{}", name.owner, name.model);
    if (!is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
      token_ = trim(variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"},
                             first_line(expand_home(variable({"HF_TOKEN_PATH"}, home / "token")))));
    }
    cached_ = is_commit(revision_) ? revision_ : first_line(folder_ / "refs" / revision_);
    const auto is_cached = [&](const char* file) { return is_present(place(cached_) / file); };
    if (!is_commit(cached_) || std::ranges::none_of(weight_files, is_cached)) cached_.clear();
  }

  Snapshot fetch() const {
    if (cached_ == revision_ && unknown_file(cached_).empty()) return snapshot(cached_);
    try {
      if (is_switched_on("HF_HUB_OFFLINE")) throw_unreachable("HF_HUB_OFFLINE is set");
      return snapshot(update());
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      if (cached_.empty()) throw;
      const std::string unknown = unknown_file(cached_);
      log::write(is_switched_on("HF_HUB_OFFLINE") ? log::Level::info : log::Level::warning,
                 fmt::format("using the cached {}{}: {}", snapshot(cached_).name,
                             unknown.empty() ? "" : ", without any " + unknown, error.what()));
      return snapshot(cached_);
    }
  }

  fs::path fetch_card() const try {
    constexpr const char* file = "README.md";
    std::string commit = is_commit(revision_) ? revision_ : cached_;
    if (!is_switched_on("HF_HUB_OFFLINE")) {
      if (commit.empty()) commit = resolve();
      obtain(commit, file);
    }
    return is_present(place(commit) / file) ? place(commit) / file : fs::path();
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    return {};
  }

 private:
  fs::path place(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  Snapshot snapshot(const std::string& commit) const {
    return {place(commit), fmt::format("hf:{}@{}", id_, commit)};
  }

  bool is_known(const std::string& commit, const char* file) const {
    return is_present(place(commit) / file) || is_present(folder_ / ".no_exist" / commit / file);
  }

  // A file that the cache neither has nor knows to be absent. Python fetches only those it needs.
  std::string unknown_file(const std::string& commit) const {
    for (const char* file : {config_files[0], config_files[1], weight_files[0]}) {
      if (!is_known(commit, file) && (file != config_files[1] || !is_timms(commit))) return file;
    }
    return "";
  }

  // timm keeps the preprocessing in config.json.
  bool is_timms(const std::string& commit) const {
    const fs::path file = place(commit) / config_files[0];
    return is_present(file) && read_file(file).find("\"pretrained_cfg\"") != std::string::npos;
  }

  [[noreturn]] void throw_unreachable(std::string_view reason) const {
    if (!cached_.empty()) throw InputError("the Hugging Face hub is out of reach ({})", reason);
    throw InputError(
        "hf:{0}@{1} is not in {2}, and the Hugging Face hub is out of reach ({3}); with a network, "
        "run the same command or `hf download {0} --revision {1}`, then copy that cache here or "
        "point HF_HUB_CACHE at it",
        id_, revision_, cache_.string(), reason);
  }

  Request request(const std::string& revision, std::string_view file) const {
    std::string endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co");
    while (endpoint.ends_with('/')) endpoint.pop_back();
    return {fmt::format("{}/{}/resolve/{}/{}", endpoint, id_, percent_encode(revision, "/+"), file),
            token_};
  }

  void check(Reply& reply) const {
    if (reply.status == 429)
      throw Error(
          "the Hugging Face hub limits the requests from here; try again later, or set HF_TOKEN "
          "for a higher limit");
    if (reply.is_transient()) throw_unreachable(reply.problem());
    const std::string& code = reply.headers["x-error-code"];
    if (code == "RevisionNotFound") {
      throw InputError("hf:{} has no revision {}; give a branch, a tag or a commit of it", id_,
                       revision_);
    }
    if (reply.status < 400 || (reply.status == 404 && code != "RepoNotFound")) return;
    throw InputError(
        "the Hugging Face hub refuses hf:{} ({}); {}, and {}", id_, reply.problem(),
        code == "GatedRepo" ? "accept the model's terms on its page" : "check the name",
        token_.empty() ? "set HF_TOKEN if the model is private or gated"
                       : "check that HF_TOKEN, or the token file, is valid and may read the model");
  }

  std::optional<RemoteFile> look_up(const std::string& revision, std::string_view file) const {
    Reply reply = head(request(revision, file), /*fails_fast=*/!cached_.empty());
    check(reply);
    if (reply.status == 404) {
      // Only the hub's own 404 is cached. A proxy's may be transient.
      const std::string& commit = reply.headers["x-repo-commit"];
      if (reply.headers["x-error-code"] == "EntryNotFound" && is_commit(commit) &&
          commit == revision)
        try_to_write(folder_ / ".no_exist" / commit / file, "");
      return std::nullopt;
    }
    const auto linked_or = [&](const char* linked, const char* plain) {
      return reply.headers[reply.headers.contains(linked) ? linked : plain];
    };
    const std::string size = linked_or("x-linked-size", "content-length");
    RemoteFile remote{reply.headers["x-repo-commit"], linked_or("x-linked-etag", "etag"),
                      std::strtoll(size.c_str(), nullptr, 10)};
    if (remote.etag.starts_with("W/")) remote.etag.erase(0, 2);
    std::erase(remote.etag, '"');
    if (!is_commit(remote.commit) || (is_commit(revision) && remote.commit != revision) ||
        !is_plain_word(remote.etag) || remote.size <= 0) {
      throw InputError(
          "the reply about {} of hf:{} has no valid commit, ETag or size; check that HF_ENDPOINT "
          "is a Hugging Face hub, and that no proxy answers in its place",
          file, id_);
    }
    return remote;
  }

  std::string resolve() const {
    for (const char* file : weight_files) {
      if (const auto remote = look_up(revision_, file)) return remote->commit;
    }
    for (const std::string file : weight_files) {
      if (look_up(revision_, file + ".index.json")) {
        throw InputError(
            "hf:{} has its weights in shards; join them into one safetensors file, and "
            "give its path",
            id_);
      }
    }
    throw InputError(
        "found neither {} nor {} in hf:{}@{}; check the name, or download the weights "
        "and give their path",
        weight_files[0], weight_files[1], id_, revision_);
  }

  void store(const RemoteFile& remote, const char* file) const {
    const fs::path blob = folder_ / "blobs" / remote.etag;
    const fs::path link = place(remote.commit) / file;
    const std::string label = fmt::format("{} of hf:{}", file, id_);
    make_folder(blob.parent_path());
    make_folder(link.parent_path());
    const auto lock =
        lock_blob(cache_ / ".locks" / folder_.filename() / (remote.etag + ".lock"), label);
    wait_for(0);
    if (is_present(link)) return;
    std::error_code error;
    if (!is_present(blob)) {
      // Without locks, one writer of a path would take another's partial file for abandoned.
      fs::path own = blob;
      if (!lock) own += fmt::format(".{:x}.incomplete", std::random_device()());
      // The ETag of a large file is its hash.
      const std::string sha256 = is_hex(remote.etag, 64) ? remote.etag : "";
      download(request(remote.commit, file), own, remote.size, sha256, label);
      fs::rename(own, blob, error);
      if (error) throw_write_error(blob, error.value());
    }
    if (is_present(link)) return;
    fs::remove(link, error);  // It may point at a blob that was deleted.
    fs::create_symlink(fs::path("../../blobs") / remote.etag, link, error);
    if (error && !is_present(link)) fs::rename(blob, link, error);  // where there are no links
    if (!is_present(link)) throw_write_error(link, error.value());
  }

  // Whether the commit has this file, which is then in the cache.
  bool obtain(const std::string& commit, const char* file) const {
    if (is_known(commit, file)) return is_present(place(commit) / file);
    const auto remote = look_up(commit, file);
    if (remote) store(*remote, file);
    return remote.has_value();
  }

  std::string update() const {
    const std::string commit = resolve();
    for (const char* file : config_files) obtain(commit, file);
    if (!obtain(commit, weight_files[0]) && !obtain(commit, weight_files[1])) {
      throw InputError(
          "the weights of hf:{} are missing at commit {}; check HF_ENDPOINT, or remove {}", id_,
          commit, (folder_ / ".no_exist").string());
    }
    if (commit != revision_ && commit != cached_)
      try_to_write(folder_ / "refs" / revision_, commit);
    return commit;
  }

  std::string id_;  // OWNER/NAME
  std::string revision_;
  std::string token_;
  fs::path cache_;
  fs::path folder_;
  std::string cached_;  // the revision's commit, if the cache has its weights
};

}  // namespace

Snapshot fetch(std::string_view source) { return Repository(parse_name(source)).fetch(); }

fs::path fetch_card(std::string_view source) { return Repository(parse_name(source)).fetch_card(); }

}  // namespace swav::hub
