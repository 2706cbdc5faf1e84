#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace swav {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);  // of ASCII, for keywords; users' words need fold()

// Nothing unless all of `text` is an integer that fits.
std::optional<int> parse_int(std::string_view text);

// The choice that `word` is most likely a typo for, if any is close.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& choices);

// JSON holds only UTF-8, but a path or a class's name may be any bytes, and must come back
// unchanged. `%`, bytes beyond ASCII and those in `reserved` become `%XX`.
std::string percent_encode(std::string_view bytes, std::string_view reserved = "");
std::string percent_decode(std::string_view text);

// With control characters, which file names can hold, as `\xNN`, except for those in `kept`.
std::string printable(std::string_view text, std::string_view kept = "");

std::string with_commas(int64_t number);                      // 1,281,167
std::string count_of(int64_t number, std::string_view noun);  // 1 image, 2,000 images
std::string format_seconds(double seconds);                   // 42s, 3m05s, 2h10m, 3d04h

}  // namespace swav
