#include "config/section.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "base/error.h"
#include "config/layers.h"
#include "config/reader.h"
#include "config/render.h"

namespace swav::config {
namespace {

using Catch::Matchers::ContainsSubstring;

struct Crop {
  int size = 1;
  double flip = 0.5;
};

struct Larc {
  double trust = 0.001;
};

// One option of each kind.
struct Sample {
  std::string name = "swav";
  double epsilon = 0.05;
  int count = 3;
  bool clip = false;
  Auto<int> workers;
  std::optional<std::filesystem::path> path;
  Duration length = epochs(1);
  Duration every = minutes(5);
  std::array<double, 2> scale = {0.14, 1};
  std::map<std::string, double> rates;
  std::optional<Larc> larc = Larc{};
  double flip = 0.5;
  std::vector<Crop> crops = {{224}, {96}};
  std::string resolved;

  explicit Sample(const std::string& yaml, const std::vector<std::string>& overrides = {}) {
    Node node = parse_yaml(yaml, "run.yaml");
    apply_overrides(node, overrides);
    Reader reader(std::move(node));
    Section root = reader.root();
    Section method = root.section("method");
    method.choose("name", name, "", {"swav", "simclr"});
    if (name == "swav") method.read("epsilon", epsilon, "", above(0));
    root.read("count", count, "", at_least(1));
    root.read("clip", clip, "");
    root.read("workers", workers, "");
    root.read("path", path, "");
    root.read("length", length, "");
    root.read("every", every, "", interval);
    root.read("scale", scale, "", probability);
    root.read("rates", rates, "");
    root.optional_section("larc", larc, "",
                          [](Section s, Larc& l) { s.read("trust", l.trust, ""); });
    root.read("flip", flip, "");
    root.list("crops", crops, Crop{1, flip}, "", [](Section s, Crop& crop) {
      s.read("size", crop.size, "");
      s.read("flip", crop.flip, "");
    });
    if (scale[0] > scale[1]) root.reject("scale", "must rise");
    reader.finish();
    resolved = to_yaml(reader.options());
  }
};

}  // namespace

TEST_CASE("values are read as people write them") {
  const Sample sample(
      "method: {epsilon: 1e-6}\ncount: 1_000\nclip: True\nworkers: 4\nlength: 5epochs\nevery: "
      "2h\n");
  CHECK(sample.epsilon == 1e-6);
  CHECK(sample.count == 1000);
  CHECK(sample.clip);
  CHECK(sample.workers.value() == 4);
  CHECK(sample.length.steps(10) == 50);
  CHECK(sample.every.seconds() == 7200);
}

TEST_CASE("a mistake is named with its file, line, key and remedy") {
  const auto [yaml, message] = GENERATE(table<std::string, std::string>({
      {"method:\n  epsilno: 1",
       "run.yaml:2: unknown key method.epsilno (did you mean method.epsilon?)"},
      {"epsilon: 1", "run.yaml:1: unknown key epsilon (did you mean method.epsilon?)"},
      {"method: {banana: 1}", "method has epsilon, name"},
      {"method.epsilon: 1", "nest its parts"},
      {"\nmethod: {epsilon: -1}",
       "run.yaml:2: method.epsilon must be a number above 0, got -1 (the default is 0.05)"},
      {"method: {name: simclear}", "got simclear (did you mean simclr?)"},
      {"method: swav", "method must be a section"},
      {"method: {epsilon: .nan}", "must be a number"},
      {"count: 2.5", "count must be an integer from 1, got 2.5"},
      {"count: 99999999999", "count must be an integer"},
      {"count: [1]", "got [1]"},
      {"count:", "got nothing"},
      {"clip: maybe", "true or false"},
      {"length: 10", "length must be a duration with its unit, such as 10 epochs"},
      {"length: 5 minutes", "such as 10 epochs or 500 steps, got 5 minutes"},
      {"length: 1.5 steps", "length must be"},
      {"every: 0 steps", "above 0"},
      {"flip: 0,5", "decimal comma"},
      {"scale: [0,14, 1,0]", "decimal comma"},
      {"larc: {trust: 0,001}", "decimal comma"},
      {"larc: false", "null turns it off"},
      {"crops:\n- {size: 1}\n- {sise: 2}",
       "run.yaml:3: unknown key crops.1.sise (did you mean crops.1.size?)"},
      {"\n\nscale: [1, 0.5]", "run.yaml:3: scale must rise"},
      {"count: 1\ncount: 2", "run.yaml:2: duplicate key `count`, first at run.yaml:1"},
      {"method:\n\tname: swav", "run.yaml:2: indented with a tab"},
      {"scale: [1, 2", "not valid YAML"},
      {"count: 1\n---\ncount: 2", "second YAML document"},
  }));
  CAPTURE(yaml);
  CHECK_THROWS_AS(Sample(yaml), InputError);
  CHECK_THROWS_WITH(Sample(yaml), ContainsSubstring(message));
}

TEST_CASE("arguments override the file, and errors name them") {
  const Sample sample("count: 2\ncrops: [{size: 8}, {size: 4}]",
                      {"count=5", "crops.1.size=6", "larc=null", "rates.layer4.0=2"});
  CHECK(sample.count == 5);
  CHECK(sample.crops.at(0).size == 8);
  CHECK(sample.crops.at(1).size == 6);
  CHECK(!sample.larc);
  CHECK(sample.rates.at("layer4.0") == 2);
  CHECK(Sample("", {"crops.1.size=6"}).crops.at(0).size == 224);
  CHECK_THROWS_WITH(Sample("", {"count=0"}), ContainsSubstring("argument `count=0`: count must"));
  CHECK_THROWS_WITH(Sample("", {"crops.2.size=6"}), ContainsSubstring("unknown key crops.2"));
  CHECK_THROWS_WITH(Sample("", {"epochs"}), ContainsSubstring("is not key=value"));
}

TEST_CASE("choosing another name drops only the earlier layers' keys for the old one") {
  CHECK(Sample("method: {epsilon: 1}", {"method.name=simclr"}).name == "simclr");
  CHECK_THROWS_AS(Sample("method: {name: simclr, epsilon: 1}"), InputError);
  CHECK_THROWS_AS(Sample("", {"method.name=simclr", "method.epsilon=1"}), InputError);
}

TEST_CASE("list items inherit from their section unless they override it") {
  const Sample sample("flip: 0.1\ncrops: [{size: 8}, {size: 4, flip: 1}]");
  CHECK(sample.crops.at(0).flip == 0.1);
  CHECK(sample.crops.at(1).flip == 1);
  CHECK_THAT(sample.resolved, ContainsSubstring("crops: [{size: 8}, {size: 4, flip: 1}]"));
}

TEST_CASE("any path survives the command line and the resolved config") {
  const std::string path =
      GENERATE("a b", "[2024] trip", "a: b", "#1", "x #y", "{a}", "it's", "say \"a\\b\"",
               "\xe5\x86\x99\xe7\x9c\x9f", "1e3", "*a", "a\nb");
  const Sample sample("larc: null\nrates: {layer1.0: 0.5}", {"path=" + path});
  CHECK(sample.path == path);
  const Sample again(sample.resolved);
  CHECK(again.path == path);
  CHECK(again.resolved == sample.resolved);
}

}  // namespace swav::config
