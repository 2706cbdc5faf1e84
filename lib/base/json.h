#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace swav {

// What the program writes: keys stay in the order given. To make one, include <nlohmann/json.hpp>.
using Json = nlohmann::ordered_json;

struct JsonStyle {
  int indent = -1;  // or all on one line
  bool is_ascii = false;
};

// Bytes that are not UTF-8, which file and class names can hold, become U+FFFD.
std::string json_text(const Json& value, JsonStyle style = {});
std::string json_string(std::string_view text);

}  // namespace swav
