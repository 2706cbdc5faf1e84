// What needs no server. tests/sources has the rest.

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "remote/signature.h"
#include "tests/support/scratch.h"

namespace swav::test {
namespace {

using Catch::Matchers::ContainsSubstring;

remote::AwsSettings settings_with(std::map<std::string, std::string> variables) {
  const Scratch scratch;
  variables["AWS_CONFIG_FILE"] = scratch.write("config", R"([default]
region = eu-north-1
[profile lab]
services = own
s3 =
  addressing_style = virtual
region = ap-south-1
[services own]
s3 =
  endpoint_url = https://store.invalid/
[profile single-sign-on]
sso_session = work
)");
  variables["AWS_SHARED_CREDENTIALS_FILE"] =
      scratch.write("credentials",
                    "[lab]\r\n; a note\r\nAWS_ACCESS_KEY_ID=a\r\naws_secret_access_key = "
                    "b=\r\naws_session_token = c\r\n");
  return remote::AwsSettings::find([&](const std::string& name) {
    return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
  });
}

}  // namespace

TEST_CASE("variables come before the profile, and without either a request is anonymous") {
  const remote::AwsSettings none = settings_with({});
  CHECK(none.key_id.empty());
  CHECK(none.url_of("photos", none.region) == "https://photos.s3.eu-north-1.amazonaws.com");
  CHECK(none.url_of("my.photos", "us-west-2") == "https://s3.us-west-2.amazonaws.com/my.photos");

  const remote::AwsSettings lab = settings_with({{"AWS_PROFILE", "lab"}});
  CHECK(lab.key_id + lab.secret + lab.token + lab.region == "ab=cap-south-1");
  CHECK(lab.url_of("photos", lab.region) == "https://photos.store.invalid");

  const remote::AwsSettings own = settings_with({{"AWS_PROFILE", "lab"},
                                                 {"AWS_ACCESS_KEY_ID", "d"},
                                                 {"AWS_SECRET_ACCESS_KEY", "e"},
                                                 {"AWS_DEFAULT_REGION", "f"},
                                                 {"AWS_ENDPOINT_URL", "http://g.invalid"},
                                                 {"AWS_ENDPOINT_URL_S3", "http://h.invalid"}});
  CHECK(own.key_id + own.secret + own.token + own.region + own.endpoint == "defhttp://h.invalid");
  CHECK(settings_with({{"AWS_PROFILE", "lab"}, {"AWS_NO_SIGN_REQUEST", "YES"}}).key_id.empty());
}

TEST_CASE("credentials that cannot be had are refused, and never taken for none") {
  CHECK_THROWS_WITH(settings_with({{"AWS_PROFILE", "lba"}}), ContainsSubstring("neither"));
  CHECK_THROWS_WITH(settings_with({{"AWS_PROFILE", "single-sign-on"}}),
                    ContainsSubstring("sso_session") && ContainsSubstring("export-credentials"));
  CHECK_THROWS_WITH(settings_with({{"AWS_ACCESS_KEY_ID", "a"}}), ContainsSubstring("both"));
}

TEST_CASE("a session token is among the signed headers") {
  remote::Request request{"https://photos.invalid/a%20b?x=1"};
  remote::sign(request, {.key_id = "a", .secret = "b", .token = "c"}, "r", 0);
  CHECK(request.headers.at("x-amz-security-token") == "c");
  CHECK(request.headers.at("authorization") ==
        "AWS4-HMAC-SHA256 Credential=a/19700101/r/s3/aws4_request,SignedHeaders=host;"
        "x-amz-content-sha256;x-amz-date;x-amz-security-token,Signature="
        "5c5a9c6d1665b3e7c47cf135fe7856f9005af563560a19bafff1453d8038660a");  // botocore's
}

}  // namespace swav::test
