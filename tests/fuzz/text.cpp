#include "base/unicode.h"
#include "tests/fuzz/target.h"

namespace swav::fuzz {

void parse(std::string_view input) {
  const std::string text = decode_text(std::string(input), "input");
  require(text.find('\r') == std::string::npos, "decoded text has only \\n line ends");
  require(composed(decomposed(text.substr(0, 256))) == composed(text.substr(0, 256)),
          "both forms are of the same text");
  require(!is_utf8(text) || is_utf8(excerpt(text)), "an excerpt cuts no character");
}

std::vector<std::string> seeds() {
  using namespace std::string_literals;
  return {"\xef\xbb\xbfseed: 1\r\nname: caf\xc3\xa9\r", "\xff\xfex\0:\0\r\0\n\0\x3d\xd8\0\xde"s,
          "\xfe\xff\0x\0:\0\n"s, "\xff\xfe\0\0x\0\0\0\n\0\0\0"s};
}

}  // namespace swav::fuzz
