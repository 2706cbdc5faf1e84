#include "base/url.h"
#include "remote/aws_settings.h"
#include "remote/listing.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

// Nothing here makes a request.
void parse(std::string_view input) {
  remote::parse_ini(input);
  remote::parse_page(input);
  const std::string plain = without_secrets(input);
  require(without_secrets(plain) == plain, "one pass removes all secrets");
  with_secrets(hide_secrets("https://" + std::string(input)));
}

std::vector<std::string> seeds() {
  return {
      "[profile a]\nregion = b\ns3 =\n  addressing_style = path\n# note\n",
      "<ListBucketResult><EncodingType>url</EncodingType><IsTruncated>true</IsTruncated>"
      "<NextContinuationToken>a+</NextContinuationToken><Contents><Key>a%2Bb+c</Key><Size>1</Size>"
      "<ETag>\"e\"</ETag></Contents><CommonPrefixes><Prefix>p/</Prefix></CommonPrefixes></"
      "ListBucketResult>",
      "me:word@host.invalid/a/{1..2}.tar?x=1 and https://me@host.invalid/b?y"};
}

}  // namespace swav::fuzz
