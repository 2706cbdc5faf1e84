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

bool is_plain_word(std::string_view text);  // fit to be a file's name
bool is_commit(std::string_view text);      // 40 hexadecimal digits, in lower case

}  // namespace swav::hub
