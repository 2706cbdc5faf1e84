#include "weights/origin.h"

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/text.h"
#include "base/unicode.h"
#include "weights/weights.h"

namespace swav::weights {
namespace {

constexpr int generations_followed = 4;

formats::Metadata follow_origin(const formats::Metadata& metadata, int generations) {
  formats::Metadata origin = origin_in(metadata);
  for (const std::string& key : origin_keys) {
    if (!origin.contains(key) || origin.contains(key + ".licence")) continue;
    const fs::path source = percent_decode(origin[key]);
    if (is_on_hub(source)) continue;
    origin[key] =
        percent_encode((source.has_filename() ? source : source.parent_path()).filename().native());
    std::string& licence = origin[key + ".licence"];
    try {
      licence = percent_encode(licence_in(source / "README.md"));
      if (generations == 0) continue;
      for (const auto& [inner, value] :
           follow_origin(read_file_of(source).metadata, generations - 1))
        origin[fmt::format("{}.{}", key, inner)] = value;
    } catch (const InputError&) {
      continue;  // It has gone, and a model card then says that its licence is not known.
    }
  }
  return origin;
}

}  // namespace

formats::Metadata origin_in(const formats::Metadata& metadata) {
  formats::Metadata origin = metadata;
  std::erase_if(origin, [](const auto& entry) {
    return std::ranges::count(origin_keys, entry.first.substr(0, entry.first.find('.'))) == 0;
  });
  return origin;
}

formats::Metadata public_origin(const formats::Metadata& metadata) {
  return follow_origin(metadata, generations_followed);
}

std::string licence_in(const fs::path& card) {
  if (std::error_code absent; !fs::is_regular_file(card, absent)) return {};
  std::istringstream text(decode_text(read_file(card, 16 << 20), card.native()));
  std::string licence;
  int rules = 0;
  for (std::string line; std::getline(text, line) && (rules += trim(line) == "---") == 1;) {
    if (line.starts_with("license:") || line.starts_with("license_name:"))
      licence = trim(std::string_view(line).substr(line.find(':') + 1));
  }
  return licence;
}

}  // namespace swav::weights
