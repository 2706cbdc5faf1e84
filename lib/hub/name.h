#pragma once

#include <string>
#include <string_view>

namespace swav::hub {

// Every part is safe in a path.
struct Name {
  std::string owner;
  std::string model;
  std::string revision;
};

// Of hf:OWNER/NAME[@REVISION]. Throws InputError.
Name parse_name(std::string_view source);

bool is_plain_word(std::string_view text);          // fit to be a file's name
bool is_hex(std::string_view text, size_t digits);  // in lower case
inline bool is_commit(std::string_view text) { return is_hex(text, 40); }

}  // namespace swav::hub
