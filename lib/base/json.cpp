#include "base/json.h"

#include <nlohmann/json.hpp>

namespace swav {

std::string json_text(const Json& value, JsonStyle style) {
  return value.dump(style.indent, ' ', style.is_ascii, Json::error_handler_t::replace);
}

std::string json_string(std::string_view text) { return json_text(text); }

}  // namespace swav
