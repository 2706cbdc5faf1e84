#include <catch2/generators/catch_generators.hpp>

#include "tests/distributed/jobs.h"

namespace swav::test {
namespace {

// Runs three ranks and returns what the others print about the victim, with its name as "it".
std::string verdict(const std::string& name, int victim, int timeout, int status = 1) {
  Ranks ranks(scenario(name, victim, timeout), 3);
  const std::string printed = ranks.expect(status, victim);
  const std::string start =
      fmt::format("error: rank {} (process {} on ", victim, ranks[victim].pid());
  REQUIRE_THAT(printed, Catch::Matchers::StartsWith(start));
  CHECK(occurrences(printed, "\n") == 1);
  return "it" + printed.substr(printed.find(')') + 1);
}

TEST_CASE("a dead rank is named without waiting for the timeout") {
  CHECK_THAT(verdict("dies", GENERATE(0, 1, 2), 600), ContainsSubstring("it died"));
}

TEST_CASE("a frozen rank is named, even if it serves the store") {
  CHECK_THAT(verdict("freezes", 0, short_timeout), ContainsSubstring("it has stalled"));
}

TEST_CASE("a rank whose main thread hangs is named") {
  CHECK_THAT(verdict("hangs", 1, short_timeout), ContainsSubstring("it has stalled"));
}

TEST_CASE("a failing rank tells the others why") {
  CHECK(verdict("throws", 1, 600, 2) == "it: an unreadable image\n");
}

TEST_CASE("ranks that wait for one another give up") {
  CHECK_THAT(Ranks(scenario("deadlocks", 1, short_timeout), 2).expect(1),
             ContainsSubstring("waited for one another"));
}

TEST_CASE("slow work outlasts the timeout") {
  CHECK(Ranks(scenario("slow", 1, short_timeout), 2).expect(0).empty());
}

}  // namespace
}  // namespace swav::test
