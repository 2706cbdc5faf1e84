#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace swav {

// Turns a text file's bytes, however an editor saved them, into UTF-8 with `\n` line ends: the
// byte-order mark goes, UTF-16 and UTF-32 are converted, and other bytes stay as they are.
class TextDecoder {
 public:
  explicit TextDecoder(std::string name) : name_(std::move(name)) {}  // for errors

  // The first chunk must be the whole file, or at least 4 bytes of it.
  std::string decode(std::string chunk, bool is_last);

 private:
  std::string convert(std::string bytes, bool is_last);

  std::string name_;
  const char* encoding_ = nullptr;
  uint64_t bytes_seen_ = 0;
  std::string unfinished_;  // the start of a character that the next chunk completes
  bool follows_return_ = false;
};

inline std::string decode_text(std::string bytes, std::string_view name) {
  return TextDecoder(std::string(name)).decode(std::move(bytes), /*is_last=*/true);
}

bool is_utf8(std::string_view bytes);

// Accents joined to their letters (NFC), or apart from them as macOS keeps them (NFD). Here and in
// fold(), what is not UTF-8, or longer than a path can be, stays as it is.
std::string composed(std::string_view text);
std::string decomposed(std::string_view text);

// Without letter case, invisible characters or variant forms.
std::string fold(std::string_view text);

// For messages: all of a short text, or the two ends of a long one.
std::string excerpt(std::string_view text);

}  // namespace swav
