#include <csignal>

#include "distributed/membership.h"
#include "tests/distributed/jobs.h"

namespace swav::test {
namespace {

TEST_CASE("ranks are named in runs") {
  CHECK(dist::name_ranks({3}) == "rank 3");
  CHECK(dist::name_ranks({1, 4, 5, 6, 9}) == "ranks 1, 4-6, 9");
}

TEST_CASE("ranks that never arrive are named by all that did") {
  Ranks with_lead;
  Ranks without_lead;
  for (const int rank : {0, 2}) with_lead.start(scenario("nothing", -1, short_timeout), rank, 5);
  without_lead.start(scenario("nothing", -1, short_timeout), 1, 2);
  CHECK(occurrences(with_lead.expect(1), "ranks 1, 3-4 of 5 did not arrive") == 2);
  CHECK_THAT(without_lead.expect(1), ContainsSubstring("rank 0 did not arrive"));
}

TEST_CASE("a duplicated rank is named without waiting for the timeout") {
  Ranks ranks;
  for (const int rank : {0, 1, 1}) ranks.start(scenario("nothing"), rank, 3);
  CHECK(occurrences(ranks.expect(2), "rank 1 is claimed twice") == 3);
}

TEST_CASE("a duplicate of a running job's rank is turned away") {
  Ranks ranks(scenario("steps"), 2);
  REQUIRE(eventually([&] { return !ranks[1].err().empty(); }));
  Process& second_lead = ranks.start(scenario("steps"), 0, 2);
  Process& second_other = ranks.start(scenario("steps"), 1, 2);
  CHECK_THAT(second_lead.wait(60).err, ContainsSubstring("rank 0 was started twice"));
  CHECK_THAT(second_other.wait(60).err, ContainsSubstring("rank 1 is claimed twice"));
  ranks[0].signal(SIGTERM);
  CHECK(ranks[0].wait(60).status == 75);
}

TEST_CASE("ranks that expect different sizes are refused") {
  Ranks ranks;
  ranks.start(scenario("nothing"), 0, 2);
  ranks.start(scenario("nothing"), 1, 3);
  CHECK_THAT(ranks.expect(2), ContainsSubstring("expects 3"));
}

TEST_CASE("a signal ends the wait for missing ranks") {
  Ranks ranks;
  Process& lead = ranks.start(scenario("nothing"), 0, 2);
  REQUIRE(eventually(
      [&] { return launch::Socket::connect(launch::loopback, ranks.port()).has_value(); }));
  lead.signal(SIGINT);
  ranks.expect(75);
}

}  // namespace
}  // namespace swav::test
