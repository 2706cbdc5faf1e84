#include "tools/report/html.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include <fmt/format.h>

namespace swav::report {
namespace {

constexpr std::string_view style = R"(
:root { color-scheme: light dark; --ink: #1d2330; --faint: #636b7a; --rule: #dfe3ea; --card: #fff;
  --paper: #f5f6f9; --line: #2563c9; --good: #1c8a4b; --unsure: #b77400; --bad: #c93434 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e7ee; --faint: #9aa3b3; --rule: #343b49; --card: #1e232d; --paper: #14181f;
    --line: #6ea3ff } }
* { box-sizing: border-box }
body { margin: 0 auto; padding: 24px; max-width: 1160px; color: var(--ink);
  background: var(--paper); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 26px }
h2 { margin: 28px 0 0; font-size: 19px }
h3 { margin: 0; font-size: 15px }
p { margin: 4px 0 10px }
.note, small { color: var(--faint); font-weight: normal }
.card, pre { margin: 0; padding: 12px 14px; background: var(--card); border: 1px solid var(--rule);
  border-radius: 8px }
pre { margin-top: 8px; overflow-x: auto; font-size: 13px }
.verdict { margin-top: 14px; border-left: 6px solid var(--mood) }
.verdict h2 { margin: 0; color: var(--mood) }
.verdict p { margin: 4px 0 0 }
.good { --mood: var(--good) } .unsure { --mood: var(--unsure) } .bad { --mood: var(--bad) }
.charts, .strips { display: grid; gap: 12px; margin-top: 10px }
.charts { grid-template-columns: repeat(auto-fill, minmax(210px, 1fr)) }
.charts .card > small { font-size: 11.5px }
.strips { grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)) }
.strip { display: grid; grid-template-columns: repeat(8, 1fr); gap: 4px; margin-top: 6px }
.strip img { width: 100%; aspect-ratio: 1; border-radius: 4px }
.query img:first-child { outline: 3px solid var(--line); outline-offset: -3px }
svg { display: block; width: 100%; margin-top: 6px }
svg text { fill: var(--faint); font-size: 10px }
svg line { stroke: var(--rule) }
svg line.mark { stroke: var(--bad); stroke-dasharray: 4 3 }
svg polyline { fill: none; stroke: var(--line); stroke-width: 2; stroke-linejoin: round }
svg rect, svg circle { fill: var(--line) }
)";

// The bytes of the UTF-8 character that `text` starts with, or 0 if it starts with none.
size_t character_length(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const size_t length = std::countl_one(first);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7f >> length);
  for (const uint8_t next : text.substr(1, length - 1)) {
    if (next >> 6 != 2) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<uint32_t, 3> least = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code < least.at(length - 2) || code > 0x10ffff || is_surrogate ? 0 : length;
}

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    const size_t length = character_length(text);
    const auto first = static_cast<uint8_t>(text[0]);
    if (length == 0 || (first < ' ' && first != '\n')) {
      escaped += "\xef\xbf\xbd";
    } else if (text.substr(0, 1).find_first_of("&<>\"'") == 0) {
      escaped += fmt::format("&#{};", first);
    } else {
      escaped += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

std::string data_url(std::string_view media_type, std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string url = fmt::format("data:{};base64,", media_type);
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const std::string_view three = bytes.substr(at, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < three.size(); ++i)
      bits |= static_cast<uint8_t>(three[i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i)
      url += i <= three.size() ? digits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return url;
}

std::string page(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
<h1>{0}</h1>
{2}</html>
)",
                     escape(title), style, body);
}

}  // namespace swav::report
