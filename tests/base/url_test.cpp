#include "base/url.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace swav::test {

TEST_CASE("a URL's secrets leave its path, and come back for it and for what is below it") {
  CHECK(hide_secrets("https://me:p@ss@a.invalid/x/?sig=1") == "https://a.invalid/x/");
  CHECK(with_secrets("https://a.invalid/x/y/1.tar") == "https://me:p@ss@a.invalid/x/y/1.tar?sig=1");
  CHECK(with_secrets("https://a.invalid/xy/1.tar") == "https://a.invalid/xy/1.tar");
  CHECK(hide_secrets("https://b.invalid/s/{0..9}.tar?sig=2") == "https://b.invalid/s/{0..9}.tar");
  CHECK(with_secrets("https://b.invalid/s/4.tar") == "https://b.invalid/s/4.tar?sig=2");
  CHECK(with_secrets("https://b.invalid.other.invalid/s/4.tar").ends_with(".tar"));
  CHECK(hide_secrets("s3://bucket/a?.png") == "s3://bucket/a?.png");
  CHECK(without_secrets("httpd: \"https://u@c.invalid/a@b?sig=3\" and http://c.invalid?x") ==
        "httpd: \"https://c.invalid/a@b\" and http://c.invalid");
}

TEST_CASE("images that only a query tells apart are refused, and not taken for one") {
  hide_secrets("https://d.invalid/image.png?id=1");
  CHECK_THROWS_WITH(hide_secrets("https://d.invalid/image.png?id=2"),
                    Catch::Matchers::ContainsSubstring("different queries"));
}

}  // namespace swav::test
