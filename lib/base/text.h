#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace swav {

// A text file's bytes, however an editor saved them, as UTF-8 with `\n` line ends: byte-order marks
// go, UTF-16 and UTF-32 are converted, and other bytes stay as they are. `name` is for errors.
std::string decode_text(std::string bytes, std::string_view name);

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);

// Nothing unless all of `text` is a whole number that fits.
std::optional<int> parse_int(std::string_view text);

// The choice that `word` is most likely a slip for, if any is close.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& choices);

std::string with_commas(int64_t number);                      // 1,281,167
std::string count_of(int64_t number, std::string_view noun);  // 1 image, 2,000 images
std::string format_seconds(double seconds);                   // 42s, 3m05s, 2h10m, 3d04h

}  // namespace swav
