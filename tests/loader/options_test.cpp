#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "config/reader.h"
#include "image/crops/augment.h"
#include "loader/loader.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

template <typename Options = image::AugmentOptions>
Options parse(std::string_view yaml) {
  Options options;
  config::read_yaml(yaml, [&](config::Section section) { read(section, options); });
  return options;
}

}  // namespace

TEST_CASE("the default crops take the section's keys") {
  const auto options = parse("blur: 0.1");
  CHECK(options.crop_count() == 8);
  CHECK(options.largest_size() == 224);
  CHECK(options.crops.at(1).scale == std::array{0.05, 0.14});
  CHECK(options.crops.at(1).distortion.blur == 0.1);
}

TEST_CASE("a group overrides the section") {
  const auto options = parse("flip: 0.25\ncrops: [{size: 32, flip: 1}, {size: 16, count: 3}]");
  CHECK(options.crop_count() == 4);
  CHECK(options.crops.at(0).distortion.flip == 1);
  CHECK(options.crops.at(1).distortion.flip == 0.25);
}

TEST_CASE("impossible augmentations are refused by key") {
  CHECK_THROWS_WITH(parse("crops: []"), ContainsSubstring("at least one group"));
  CHECK_THROWS_WITH(parse("crops: [{scale: [0.9, 0.2]}]"), ContainsSubstring("crops.0.scale"));
  CHECK_THROWS_WITH(parse("ratio: [2, 1]"), ContainsSubstring("smaller end first"));
  CHECK_THROWS_WITH(parse("jitter_strength: 3"), ContainsSubstring("0.5 at most"));
  CHECK_THROWS_WITH(parse("std: [1, 0, 1]"), ContainsSubstring("std"));
}

TEST_CASE("the data's path is required") {
  CHECK(parse<loader::DataOptions>("path: here").path == "here");
  CHECK_THROWS_WITH(parse<loader::DataOptions>("workers: 2"),
                    ContainsSubstring("path is required"));
}

}  // namespace swav::test
