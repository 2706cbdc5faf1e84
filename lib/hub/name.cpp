#include "hub/name.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "hub/hub.h"

namespace swav::hub {
namespace {

// In the cache, `--` separates the owner from the model.
bool is_name_part(std::string_view text) {
  return is_plain_word(text) && text.find("--") == std::string_view::npos;
}

bool is_revision(std::string_view text) {
  return !text.empty() && text.size() <= 255 &&
         std::ranges::all_of(std::views::split(text, '/'), [](const auto& part) {
           return is_plain_word(std::string_view(part.begin(), part.end()));
         });
}

}  // namespace

bool is_name(std::string_view source) { return source.starts_with("hf:"); }

bool is_plain_word(std::string_view text) {
  constexpr auto allowed = "abcdefghijklmnopqrstuvwxyz0123456789._+-";
  return !text.empty() && text.size() <= 96 && !text.starts_with('.') &&
         text.find("..") == std::string_view::npos &&
         lowercase(text).find_first_not_of(allowed) == std::string::npos;
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

Name parse_name(std::string_view source) {
  const size_t at = source.find('@');
  const size_t slash = source.find('/');
  if (is_name(source) && slash < at) {
    Name name{.owner = std::string(source.substr(3, slash - 3)),
              .model = std::string(source.substr(slash + 1, at - slash - 1)),
              .revision = std::string(at < source.size() ? source.substr(at + 1) : "main")};
    if (is_commit(lowercase(name.revision))) name.revision = lowercase(name.revision);
    if (is_name_part(name.owner) && is_name_part(name.model) && is_revision(name.revision))
      return name;
  }
  throw InputError(
      "a model on the Hugging Face hub is named hf:OWNER/NAME or hf:OWNER/NAME@REVISION, got '{}' "
      "(hf:timm/resnet18.a1_in1k is one)",
      excerpt(source));
}

}  // namespace swav::hub
