#include "checkpoint/run_lock.h"

#include <atomic>
#include <barrier>
#include <fstream>
#include <optional>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <unistd.h>

#include "base/error.h"
#include "tests/support/process.h"

namespace swav::checkpoint {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::chrono_literals;

// The lock file of this process, with one line changed.
std::string signature_with(const std::string& key, const std::string& value) {
  const test::Scratch scratch;
  const RunLock lock(scratch.path());
  std::string text = read_file(scratch / ".lock-1");
  const size_t start = text.find("\n" + key + " ") + key.size() + 2;
  return text.replace(start, text.find('\n', start) - start, value);
}

const std::string remote = "version 1\nhost node7\npid 42\nstarted 1\nspace node7 a b\nbeat ";

}  // namespace

TEST_CASE("a copy of a folder in use is free at once") {
  const test::Scratch scratch;
  const RunLock original(scratch / "run");
  fs::copy(scratch / "run", scratch / "copy");
  CHECK_NOTHROW(RunLock(scratch / "copy", 1h).check());
  CHECK_NOTHROW(original.check());
}

TEST_CASE("a second job is refused by name and changes nothing") {
  const test::Scratch scratch;
  const fs::path run = scratch / "new/run";
  {
    const RunLock first(run, 1s);
    const auto changed = fs::last_write_time(run);
    CHECK_THROWS_WITH(RunLock(run, 1s), ContainsSubstring(fmt::format("process {} on ", getpid())));
    CHECK(fs::last_write_time(run) == changed);
    CHECK_NOTHROW(first.check());
  }
  CHECK(fs::is_empty(run));
}

TEST_CASE("the holder keeps changing its file") {
  const test::Scratch scratch;
  const RunLock lock(scratch.path(), 100ms);
  const std::string first = read_file(scratch / ".lock-1");
  CHECK(test::eventually([&] { return read_file(scratch / ".lock-1") != first; }));
}

TEST_CASE("a heartbeat from another node is respected, whatever its clock says") {
  const test::Scratch scratch;
  const fs::path file = scratch.write(".lock-1", remote);
  const std::jthread heart([&](const std::stop_token& stop) {
    for (int beat = 0; !stop.stop_requested(); std::this_thread::sleep_for(10ms)) {
      const fs::path next = scratch.write("next", remote + std::to_string(++beat));
      fs::last_write_time(next, fs::file_time_type::clock::now() - 24h);
      fs::rename(next, file);
    }
  });
  CHECK_THROWS_WITH(RunLock(scratch.path()), ContainsSubstring("process 42 on node7"));
}

TEST_CASE("a silent lock from another node is taken over, whatever its clock says") {
  const test::Scratch scratch;
  const fs::path file = scratch.write(".lock-9", GENERATE(remote, std::string()));
  fs::last_write_time(file, fs::file_time_type::clock::now() + 24h);
  const RunLock lock(scratch.path(), 100ms);
  CHECK_NOTHROW(lock.check());
  CHECK_FALSE(fs::exists(file));
}

TEST_CASE("a suspended job on this host keeps its lock") {
  const test::Scratch scratch;
  scratch.write(".lock-1", signature_with("beat", "0"));
  const std::ifstream held(scratch / ".lock-1");
  CHECK_THROWS_AS(RunLock(scratch.path(), 100ms), InputError);
}

TEST_CASE("a dead job on this host is not waited for") {
  const test::Scratch scratch;
  SECTION("its process is gone") {
    test::Process gone({"/bin/true"});
    const pid_t pid = gone.pid();
    gone.wait();
    scratch.write(".lock-1", signature_with("pid", std::to_string(pid)));
  }
  SECTION("its pid has been reused") { scratch.write(".lock-1", signature_with("started", "1")); }
  CHECK_NOTHROW(RunLock(scratch.path(), 24h).check());
}

TEST_CASE("of several jobs that find a dead lock, one wins") {
  const test::Scratch scratch;
  scratch.write(".lock-1", signature_with("started", "1"));
  constexpr int jobs = 4;
  std::barrier together(jobs);
  std::atomic<int> refused = 0;
  std::vector<std::jthread> threads(jobs);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::optional<RunLock> lock;
      together.arrive_and_wait();
      try {
        lock.emplace(scratch.path(), 5s);
      } catch (const InputError&) {
        ++refused;
      }
      together.arrive_and_wait();
    });
  }
  threads.clear();
  CHECK(refused == jobs - 1);
}

TEST_CASE("a job finds out that it was taken over, and leaves the new lock alone") {
  const test::Scratch scratch;
  // The number is the same if the job that took over has ended and yet another has begun.
  const std::string name = GENERATE(".lock-2", ".lock-1");
  {
    const RunLock lock(scratch.path());
    fs::remove(scratch / ".lock-1");
    scratch.write(name, remote);
    CHECK_THROWS_WITH(lock.check(), ContainsSubstring("to process 42 on node7"));
  }
  CHECK(read_file(scratch / name) == remote);
}

}  // namespace swav::checkpoint
