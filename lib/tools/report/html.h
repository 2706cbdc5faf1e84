#pragma once

#include <string>
#include <string_view>

namespace swav::report {

// `text` for an element or a quoted attribute. Control characters and bytes that are not UTF-8,
// both of which file names can hold, become U+FFFD.
std::string escape(std::string_view text);

// An address that holds the file itself.
std::string data_url(std::string_view media_type, std::string_view bytes);

// A whole page around `body`, with its style. The browser is told to run and fetch nothing.
std::string page(std::string_view title, std::string_view body);

}  // namespace swav::report
