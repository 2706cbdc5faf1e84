#pragma once

#include <cstddef>
#include <string_view>

namespace swav::image {

struct Format {
  std::string_view name;        // "JPEG"
  std::string_view extensions;  // " jpg jpeg ": each between spaces, the usual one first
  bool is_readable;

  std::string_view usual_extension() const {
    return extensions.substr(1, extensions.find(' ', 1) - 1);
  }
};

inline constexpr size_t signature_bytes = 64;

// The picture format that a file's first `signature_bytes` show, or null.
const Format* format_of_content(std::string_view start);

// The picture format that a file's extension suggests, in any letter case, or null.
const Format* format_of_name(std::string_view name);

// Whether a name ends in one of `extensions`, which are written as in Format.
bool has_extension(std::string_view name, std::string_view extensions);

}  // namespace swav::image
