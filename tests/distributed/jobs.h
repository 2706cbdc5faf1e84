#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/format.h>

#include "launch/placement.h"
#include "launch/socket.h"
#include "tests/support/process.h"

namespace swav::test {

using Catch::Matchers::ContainsSubstring;
using Variables = std::map<std::string, std::string>;

inline launch::Environment environment_of(const Variables& variables) {
  return [variables](const std::string& name) -> std::optional<std::string> {
    const auto found = variables.find(name);
    return found == variables.end() ? std::nullopt : std::optional(found->second);
  };
}

// Long enough for every rank to start on a busy machine, for the tests that wait it out.
constexpr int short_timeout = 4;

inline Arguments scenario(const std::string& name, int victim = -1, int timeout = 120) {
  return {(binary_dir() / "tests/dist-scenario").string(), name, std::to_string(victim),
          std::to_string(timeout)};
}

// Processes that no launcher watches over, as under srun.
class Ranks {
 public:
  Ranks() = default;
  Ranks(const Arguments& command, int size) {
    for (int rank = 0; rank < size; ++rank) start(command, rank, size);
  }

  Process& start(const Arguments& command, int rank, int size, const Arguments& more = {}) {
    return processes_.emplace_back(
        command, more + Arguments{fmt::format("RANK={}", rank), fmt::format("WORLD_SIZE={}", size),
                                  "MASTER_ADDR=127.0.0.1", fmt::format("MASTER_PORT={}", port())});
  }

  Process& operator[](size_t index) { return processes_.at(index); }
  int port() const { return port_.port(); }

  // Waits for all but `spared`, expects `status` of each, and returns all that they printed.
  std::string expect(int status, int spared = -1) {
    std::string printed;
    for (int i = 0; i < std::ssize(processes_); ++i) {
      if (i == spared) continue;
      const Outcome outcome = processes_[i].wait(60);
      CAPTURE(i, outcome.err);
      CHECK(outcome.status == status);
      printed += outcome.out + outcome.err;
    }
    return printed;
  }

 private:
  launch::Socket port_ = launch::Socket::reserve_port();
  std::deque<Process> processes_;
};

}  // namespace swav::test
