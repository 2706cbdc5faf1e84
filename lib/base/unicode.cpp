#include "base/unicode.h"

#include <cerrno>
#include <cstdlib>
#include <memory>

#include <iconv.h>
#include <utf8proc.h>

#include "base/error.h"

namespace swav {
namespace {

using namespace std::string_view_literals;

// The wide encoding of `bytes`, from its byte-order mark or the zeros in a first ASCII character.
const char* wide_encoding(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (bytes.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

const utf8proc_uint8_t* units_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

std::string map_unicode(std::string_view text, int options) {
  // Putting a run of accents in order takes the square of its length.
  constexpr size_t longest_name = 1 << 12;
  if (text.size() > longest_name) return std::string(text);
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(units_of(text), std::ssize(text), &mapped,
                                             static_cast<utf8proc_option_t>(options));
  const std::unique_ptr<void, void (*)(void*)> owner(mapped, std::free);
  return size < 0 ? std::string(text) : std::string(mapped, mapped + size);
}

}  // namespace

std::string TextDecoder::decode(std::string chunk, bool is_last) {
  const bool is_first = bytes_seen_ == 0;
  bytes_seen_ += chunk.size();
  if (is_first) encoding_ = wide_encoding(chunk);
  if (encoding_) chunk = convert(unfinished_ + chunk, is_last);
  if (is_first && chunk.starts_with("\xef\xbb\xbf")) chunk.erase(0, 3);
  if (!follows_return_ && chunk.find('\r') == std::string::npos) return chunk;
  size_t kept = 0;
  for (const char c : chunk) {
    if (c != '\n' || !follows_return_) chunk[kept++] = c == '\r' ? '\n' : c;
    follows_return_ = c == '\r';
  }
  chunk.resize(kept);
  return chunk;
}

std::string TextDecoder::convert(std::string bytes, bool is_last) {
  std::string text(bytes.size() / 2 * 3 + 4, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding_);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw Error("iconv lacks {}", encoding_);
  iconv(converter, &in, &in_left, &out, &out_left);
  const bool may_go_on = errno == EINVAL && !is_last;
  iconv_close(converter);
  if (in_left > 0 && !may_go_on) {
    throw InputError("{} starts as {} text but byte {} is not; save it as UTF-8", name_, encoding_,
                     bytes_seen_ - in_left);
  }
  unfinished_.assign(in, in_left);
  text.resize(text.size() - out_left);
  return text;
}

bool is_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size = static_cast<uint8_t>(bytes[0]) < 128
                                      ? 1
                                      : utf8proc_iterate(units_of(bytes), std::ssize(bytes), &code);
    if (size < 0) return false;
    bytes.remove_prefix(size);
  }
  return true;
}

std::string composed(std::string_view text) { return map_unicode(text, UTF8PROC_COMPOSE); }
std::string decomposed(std::string_view text) { return map_unicode(text, UTF8PROC_DECOMPOSE); }

std::string fold(std::string_view text) {
  return map_unicode(text,
                     UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
}

std::string excerpt(std::string_view text) {
  constexpr size_t end_bytes = 120;
  if (text.size() <= 2 * end_bytes) return std::string(text);
  const auto character_at = [&](size_t byte) {
    for (int back = 0; back < 3 && (text[byte] & 0xc0) == 0x80; ++back) --byte;
    return byte;
  };
  return fmt::format("{}...{}", text.substr(0, character_at(end_bytes)),
                     text.substr(character_at(text.size() - end_bytes)));
}

}  // namespace swav
