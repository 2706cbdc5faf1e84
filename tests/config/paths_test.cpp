#include "config/paths.h"

#include <cstdlib>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/layers.h"
#include "config/reader.h"
#include "tests/support/scratch.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

fs::path output_of(config::Node node) {
  config::Reader reader(std::move(node));
  fs::path path;
  reader.root().read("output", path, "");
  reader.finish();
  return path;
}

fs::path expanded(const std::string& text) {
  return output_of(config::parse_yaml("output: '" + text + "'", "run.yaml"));
}

}  // namespace

TEST_CASE("variables and the home folder are expanded in a config's paths") {
  setenv("SWAV_PLACE", "/big/$disk", 1);
  setenv("HOME", "/home/someone", 1);
  CHECK(expanded("$SWAV_PLACE/run") == "/big/$disk/run");
  CHECK(expanded("~/a${SWAV_PLACE}_2") == "/home/someone/a/big/$disk_2");
  for (const char* plain : {"cost$", "$5/run", "a$/b", "${", "${}", "${SWAV_PLACE"})
    CHECK(expanded(plain) == plain);
}

TEST_CASE("an unset or empty variable is an error, unless a run saved the path") {
  setenv("SWAV_EMPTY", "", 1);
  CHECK_THROWS_WITH(
      expanded("$SWAV_UNSET/run"),
      ContainsSubstring("run.yaml:1: output names the variable SWAV_UNSET, which is not set"));
  CHECK_THROWS_WITH(expanded("${SWAV_EMPTY}/run"), ContainsSubstring("which is empty"));
  for (const char* text : {"${SWAV_UNSET:-/tmp}/run", "$(pwd)/run"})
    CHECK_THROWS_WITH(expanded(text), ContainsSubstring("only a shell expands"));
  CHECK(output_of(config::as_saved(config::parse_yaml("output: $SWAV_UNSET", ""))) ==
        "$SWAV_UNSET");
}

TEST_CASE("a path that exists as written stays as written") {
  const Scratch scratch;
  const fs::path file = scratch.write("$HOME/$SWAV_UNSET", "");
  CHECK(expanded(file) == file);
  const fs::path beside = scratch.write("$SWAV_UNSET/a", "").replace_filename("new");
  CHECK(expanded(beside) == beside);
}

TEST_CASE("base takes variables too") {
  const Scratch scratch;
  setenv("SWAV_PLACE", scratch.write("shared/base.yaml", "output: there").parent_path().c_str(), 1);
  CHECK(output_of(config::load_file(scratch.write("a.yaml", "base: $SWAV_PLACE/base.yaml"))) ==
        "there");
}

}  // namespace swav::test
