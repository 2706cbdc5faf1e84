#include "distributed/world.h"

#include <csignal>

#include "base/error.h"
#include "distributed/network.h"
#include "tests/distributed/jobs.h"

namespace swav::test {
namespace {

TEST_CASE("a world of one rank takes any device and opens nothing") {
  const auto open_files = [] { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); };
  const auto before = open_files();
  dist::World world({}, {}, at::kMeta);
  CHECK(open_files() == before);
  CHECK(world.agree({3, -1}) == std::vector<int64_t>{3, -1});
  CHECK(world.gather_text("a") == std::vector<std::string>{"a"});
  CHECK(world.neighbours(1).size() == 1);
  CHECK_THROWS_AS(world.run([&] { world.on_lead([] { throw InputError("no"); }); }), InputError);
}

TEST_CASE("NCCL orders its kernels, keeps one node on loopback, and yields to the user") {
  unsetenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  unsetenv("NCCL_SOCKET_IFNAME");
  setenv("NCCL_RUNTIME_CONNECT", "1", /*overwrite=*/1);
  dist::set_nccl_defaults({.size = 4, .local_size = 2});
  CHECK(launch::process_environment("NCCL_LAUNCH_ORDER_IMPLICIT") == "1");
  CHECK(launch::process_environment("NCCL_RUNTIME_CONNECT") == "1");
  CHECK_FALSE(launch::process_environment("NCCL_SOCKET_IFNAME"));

  unsetenv("NCCL_RUNTIME_CONNECT");
  dist::set_nccl_defaults({.size = 4, .local_size = 4});
  CHECK(launch::process_environment("NCCL_RUNTIME_CONNECT") == "0");
  CHECK(launch::process_environment("NCCL_SOCKET_IFNAME") == "lo");
}

TEST_CASE("collectives take every dtype and size, among all ranks and among neighbours") {
  CHECK(Ranks(scenario("collectives"), 4).expect(0).empty());
}

TEST_CASE("gradients are averaged while the backward pass makes collectives of its own") {
  CHECK(Ranks(scenario("gradients"), 3).expect(0).empty());
}

TEST_CASE("rank 0's error reaches every rank with its type, and is printed once") {
  CHECK(Ranks(scenario("lead-fails"), 3).expect(2) == "error: the folder is taken\n");
}

TEST_CASE("the rank with another config is named, with the line") {
  const std::string printed = Ranks(scenario("differs", 0), 3).expect(2);
  CHECK(occurrences(printed,
                    "the config of rank 0 differs: at line 2, rank 0 has 'lr: 0.3' and rank 1 has "
                    "'lr: 0.6'") == 1);
}

TEST_CASE("a stop signal at any one rank stops them all") {
  int victim = 0;
  for (const int number : {SIGUSR1, SIGTERM, SIGINT}) {
    Ranks ranks(scenario("steps"), 2);
    REQUIRE(eventually([&] { return !ranks[0].err().empty() && !ranks[1].err().empty(); }));
    victim = 1 - victim;
    ranks[victim].signal(number);
    ranks[victim].signal(number);
    ranks.expect(75);
  }
}

}  // namespace
}  // namespace swav::test
