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

TEST_CASE("text reads the same wherever its chunks end") {
  const std::string bytes = "\xff\xfe"s + "a\0\r\0\n\0\x3d\xd8\0\xde\r\0"s;
  for (size_t cut = 4; cut <= bytes.size(); ++cut) {
    TextDecoder decoder("f");
    const std::string start = decoder.decode(bytes.substr(0, cut), false);
    CHECK(start + decoder.decode(bytes.substr(cut), true) == "a\n\U0001f600\n");
  }
}

TEST_CASE("names are compared in any script, and other bytes stay") {
  CHECK(fold("STRASSE \u00c9\uff11\u200b") == fold("stra\u00dfe e\u03011"));
  CHECK(composed("e\u0301") == "\u00e9");
  CHECK(decomposed("\u00e9") == "e\u0301");
  CHECK(composed("caf\xe9") == "caf\xe9");
  CHECK(!is_utf8("caf\xe9"));
}

TEST_CASE("an excerpt is short, and cuts no character") {
  std::string text = "a";
  for (int i = 0; i < 1000; ++i) text += "\u732b";
  CHECK(excerpt("short") == "short");
  CHECK(excerpt(text + "z").size() < 250);
  CHECK(is_utf8(excerpt(text + "z")));
}

TEST_CASE("a typo suggests the nearest word, and nonsense suggests none") {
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
