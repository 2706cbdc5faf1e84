#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace swav::image {

inline bool is_gzip(std::string_view start) { return start.starts_with("\x1f\x8b\x08"); }

// Up to `most` bytes of what it holds. Empty if it is found to be damaged before then.
std::string gunzip(std::string_view bytes, uint64_t most);

// The same for a deflate stream with no header.
std::string inflate_raw(std::string_view bytes, uint64_t most);

std::string gzip(std::string_view bytes);

}  // namespace swav::image
