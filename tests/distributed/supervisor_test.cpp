#include <csignal>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>

#include "tests/distributed/jobs.h"

namespace swav::test {
namespace {

// The process of `rank` in the job's `attempt`-th start, once it is under way.
pid_t process_of(const Process& launcher, int rank, int attempt = 1) {
  const std::string label = fmt::format("rank {} is process ", rank);
  REQUIRE(eventually([&] { return occurrences(launcher.err(), label) == attempt; }));
  const std::string printed = launcher.err();
  return std::stoi(printed.substr(printed.rfind(label) + label.size()));
}

// An orphan may stay a zombie, whose command line is empty.
bool is_gone(pid_t pid) { return std::ifstream(fmt::format("/proc/{}/cmdline", pid)).get() == EOF; }

// As the kernel lists them: 127.0.0.1 is 0100007F.
std::set<std::string> listening_addresses(pid_t pid) {
  std::set<std::string> files;
  for (const auto& entry : fs::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
    std::error_code closed_meanwhile;
    files.insert(fs::read_symlink(entry, closed_meanwhile));
  }
  std::set<std::string> addresses;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream rows(table);
    for (std::string row; std::getline(rows, row);) {
      std::istringstream stream(row);
      const std::vector<std::string> fields(std::istream_iterator<std::string>(stream), {});
      if (fields.at(3) == "0A" && files.contains("socket:[" + fields.at(9) + "]")) {
        addresses.insert(fields[1].substr(0, fields[1].find(':')));
      }
    }
  }
  return addresses;
}

TEST_CASE("local ranks listen on loopback only, and stop together without using a restart") {
  Process launcher(scenario("steps") + Arguments{"2", "3"});
  for (const int rank : {0, 1}) {
    CHECK(listening_addresses(process_of(launcher, rank)) == std::set<std::string>{"0100007F"});
  }
  launcher.signal(SIGUSR1);
  const Outcome outcome = launcher.wait(60);
  CHECK(outcome.status == 75);
  CHECK_THAT(outcome.err, !ContainsSubstring("restarting"));
}

TEST_CASE("bad input uses no restart") {
  const Outcome outcome = run(scenario("throws", 1) + Arguments{"2", "3"});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, !ContainsSubstring("restarting"));
}

TEST_CASE("killing a rank restarts the job, and then ends it, within 10 seconds") {
  Process launcher(scenario("steps") + Arguments{"2", "1"});
  process_of(launcher, 1);
  kill(process_of(launcher, 0), SIGKILL);
  CHECK(eventually([&] { return occurrences(launcher.err(), "restarting") == 1; }, 10));
  const pid_t survivor = process_of(launcher, 0, 2);
  kill(process_of(launcher, 1, 2), SIGKILL);
  const Outcome outcome = launcher.wait(10);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, ContainsSubstring("rank 1 was ended by signal 9"));
  CHECK(is_gone(survivor));
}

TEST_CASE("a frozen rank is not left behind") {
  Process launcher(scenario("steps", -1, short_timeout) + Arguments{"2"});
  const pid_t frozen = process_of(launcher, 1);
  kill(frozen, SIGSTOP);
  CHECK(launcher.wait(60).status == 1);
  CHECK(is_gone(frozen));
}

TEST_CASE("no rank outlives a killed launcher") {
  const Process launcher(scenario("steps") + Arguments{"2"});
  const pid_t first = process_of(launcher, 0);
  const pid_t second = process_of(launcher, 1);
  launcher.signal(SIGKILL);
  CHECK(eventually([&] { return is_gone(first) && is_gone(second); }, 10));
}

}  // namespace
}  // namespace swav::test
