#include "config/layers.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <fmt/format.h>

#include "tests/support/scratch.h"

namespace swav::config {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a file lies over its base, which is relative to it") {
  const test::Scratch scratch;
  scratch.write("recipes/base.yaml", "a: {x: 1, y: 2}\nlist: [1, 2]\nb: {z: 3}\nc: {z: 4}");
  scratch.write("recipes/middle.yaml", "base: base.yaml\na: {y: 5}\nb:\n  # z: 9\nc: null");
  const Node config = load_file(scratch.write("run.yaml", "base: recipes/middle.yaml\nlist: [7]"));
  CHECK(config.find("a")->find("x")->text == "1");
  CHECK(config.find("a")->find("y")->text == "5");
  CHECK_THAT(config.find("a")->find("y")->place, ContainsSubstring("middle.yaml:2"));
  CHECK(config.find("b")->children.size() == 1);
  CHECK(config.find("c")->kind == Node::Kind::null);
  CHECK(config.find("list")->children.size() == 1);
  CHECK(!config.find("base"));
}

TEST_CASE("a file saved on Windows reads as the clean one") {
  const test::Scratch scratch;
  const std::string text = "\r\na:  \r\n  x: 1   \r\n\r\n";
  std::string utf16 = "\xff\xfe";
  for (const char c : text) utf16 += {c, '\0'};
  for (const std::string& bytes : {"\xef\xbb\xbf" + text, utf16}) {
    CHECK(load_file(scratch.write("run.yaml", bytes)).find("a")->find("x")->text == "1");
  }
}

TEST_CASE("changing the method supersedes its earlier keys, and changing the optimiser does not") {
  Node config = parse_yaml("method: {epsilon: 1}\noptim: {weight_decy: 0}", "run.yaml");
  apply_overrides(config, {"method.name=simclr", "optim.name=adamw"});
  CHECK(config.find("method")->find("epsilon")->superseded);
  CHECK_FALSE(config.find("optim")->find("weight_decy")->superseded);
}

TEST_CASE("anchors and merges work") {
  const Node config = parse_yaml("a: &crop {x: 1, y: 2}\nb: {<<: *crop, y: 3}", "run.yaml");
  CHECK(config.find("b")->find("x")->text == "1");
  CHECK(config.find("b")->find("y")->text == "3");
}

TEST_CASE("a base that is missing, loops or goes on too long is refused") {
  const test::Scratch scratch;
  CHECK_THROWS_WITH(load_file(scratch.write("a.yaml", "base: b.yaml")),
                    ContainsSubstring("a.yaml:1: base must name a recipe or one file"));
  CHECK_THROWS_WITH(load_file(scratch.write("b.yaml", "base: a.yaml")), ContainsSubstring("loop"));
  for (size_t i = 0; i <= max_base_chain; ++i) {
    scratch.write(fmt::format("{}.yaml", i), fmt::format("base: {}.yaml", i + 1));
  }
  CHECK_THROWS_WITH(load_file(scratch / "0.yaml"), ContainsSubstring("chains more than 32"));
}

TEST_CASE("a config past the limits is refused") {
  const test::Scratch scratch;
  CHECK_THROWS_WITH(load_file(scratch.write("big.yaml", std::string(max_config_bytes + 1, '#'))),
                    ContainsSubstring("larger than the limit"));
  CHECK_THROWS_WITH(parse_yaml(std::string(40, '[') + std::string(40, ']'), "run.yaml"),
                    ContainsSubstring("nested more than 32"));
  std::string laughs = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 25; ++i)
    laughs += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}]\n", i, i - 1);
  CHECK_THROWS_WITH(parse_yaml(laughs, "run.yaml"), ContainsSubstring("aliases expanded"));
  CHECK_THROWS_WITH(parse_yaml("a: &a [*a]", "run.yaml"), ContainsSubstring("its own anchor"));
}

}  // namespace swav::config
