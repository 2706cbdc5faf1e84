#include "base/text.h"

#include <catch2/catch_test_macros.hpp>

#include "base/error.h"
#include "base/unicode.h"

namespace swav::test {

using namespace std::string_literals;

TEST_CASE("text reads the same however it was saved") {
  const std::string clean = "a\n\xc3\xa9\n";
  CHECK(decode_text("\xef\xbb\xbf" + clean, "f") == clean);
  CHECK(decode_text("a\r\n\xc3\xa9\r", "f") == clean);
  CHECK(decode_text("\xff\xfe"s + "a\0\r\0\n\0\xe9\0\n\0"s, "f") == clean);
  CHECK(decode_text("\xfe\xff"s + "\0a\0\n\0\xe9\0\n"s, "f") == clean);
  CHECK(decode_text("a\0\n\0\xe9\0\n\0"s, "f") == clean);
  CHECK_THROWS_AS(decode_text("\xff\xfe"s + "a\0b"s, "f"), InputError);
}

TEST_CASE("a slip suggests the nearest word, and nonsense suggests none") {
  const std::vector<std::string> words = {"lr", "momentum", "batch_size", "epsilon"};
  CHECK(nearest("epsilno", words) == "epsilon");
  CHECK(nearest("LR", words) == "lr");
  CHECK(nearest("batch", words) == "batch_size");
  CHECK(!nearest("banana", words));
}

TEST_CASE("numbers and times are written for people") {
  CHECK(count_of(1, "image") == "1 image");
  CHECK(count_of(1281167, "image") == "1,281,167 images");
  CHECK(format_seconds(59.6) == "1m00s");
  CHECK(format_seconds(7800) == "2h10m");
}

}  // namespace swav::test
