#include "base/json.h"

#include <catch2/catch_test_macros.hpp>
#include <nlohmann/json.hpp>

namespace swav::test {

TEST_CASE("JSON keeps the order of its keys, and any bytes stay text") {
  CHECK(json_string("a\"\n\xff") == "\"a\\\"\\n\xef\xbf\xbd\"");
  const Json object = {{"z", "\xc3\xa9"}, {"a", 1}};
  CHECK(json_text(object) == "{\"z\":\"\xc3\xa9\",\"a\":1}");
  CHECK(json_text(object, {.indent = 1, .is_ascii = true}) ==
        "{\n \"z\": \"\\u00e9\",\n \"a\": 1\n}");
}

}  // namespace swav::test
