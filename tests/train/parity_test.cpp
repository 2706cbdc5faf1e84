#include <cstdlib>
#include <iterator>
#include <sstream>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "tests/support/recording.h"

namespace swav::test {
namespace {

Arguments words_of(const char* variable) {
  const char* text = std::getenv(variable);
  std::istringstream words(text ? text : "");
  return {std::istream_iterator<std::string>(words), {}};
}

// SWAV_TEST_LAUNCH is a launcher to run it under, and SWAV_TEST_ARGS holds further arguments.
void replay(const std::string& name, const Arguments& extra) {
  const Recording recording(name);
  const Outcome trained =
      run(words_of("SWAV_TEST_LAUNCH") + recording.command(extra + words_of("SWAV_TEST_ARGS")));
  CAPTURE(name, trained.err);
  REQUIRE(trained.status == 0);
  recording.check_run();
}

}  // namespace

TEST_CASE("parity with the reference implementations") {
  replay(GENERATE("swav", "swav_queue", "deepcluster_v2", "simclr"), {});
}

TEST_CASE("the recorded runs hold on two ranks") {
  replay(GENERATE("swav", "swav_queue", "deepcluster_v2", "simclr"), {"--nproc", "2"});
}

TEST_CASE("the recorded runs hold on four ranks") {
  replay(GENERATE("swav", "swav_queue", "deepcluster_v2", "simclr"), {"--nproc", "4"});
}

TEST_CASE("the recorded runs hold with the reference implementations") {
  replay("swav_queue", {"kernels=twins"});
}

}  // namespace swav::test
