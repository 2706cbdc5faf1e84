#include "dataset/table.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/text.h"

namespace swav::dataset {
namespace {

constexpr size_t piece_size = 1 << 20;

// Also drops the no-break spaces that come with text pasted from web pages.
std::string_view trim_field(std::string_view text) {
  constexpr std::string_view no_break_space = "\xc2\xa0";
  while ((text = trim(text)).starts_with(no_break_space)) text.remove_prefix(2);
  while ((text = trim(text)).ends_with(no_break_space)) text.remove_suffix(2);
  return text;
}

// Moves the quoted text at the front of `rest` into `field`. False if it is never closed.
bool take_quoted(std::string_view& rest, std::string& field) {
  while (rest.starts_with('"')) {
    const size_t close = rest.find('"', 1);
    if (close == std::string_view::npos) return false;
    field += rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);
    if (rest.starts_with('"')) field += '"';
  }
  return true;
}

}  // namespace

LineReader::LineReader(fs::path path)
    : path_(std::move(path)), file_(path_, std::ios::binary), decoder_(path_) {
  if (!file_) {
    throw InputError("cannot read {}: {}; check the path and its permissions", path_.string(),
                     std::generic_category().message(errno));
  }
}

std::optional<std::string_view> LineReader::next() {
  while (file_ && text_.find('\n', position_) == std::string::npos) refill();
  if (position_ >= text_.size()) return std::nullopt;
  const size_t end = std::min(text_.find('\n', position_), text_.size());
  const size_t start = std::exchange(position_, end + 1);
  return std::string_view(text_).substr(start, end - start);
}

void LineReader::refill() {
  std::string piece(piece_size, '\0');
  piece.resize(file_.read(piece.data(), piece_size).gcount());
  if (file_.bad()) throw Error("cannot read {}; check its file system", path_.string());
  text_.erase(0, std::exchange(position_, 0));
  text_ += decoder_.decode(std::move(piece), file_.eof());
  if (text_.find('\0') != std::string::npos) {
    throw InputError(
        "{} is not text; give a folder, a list of paths (save a spreadsheet as CSV) or "
        "uncompressed tar shards",
        path_.string());
  }
}

bool split_fields(std::string_view line, char delimiter, std::vector<std::string>& fields) {
  if (delimiter == ' ') line = trim_field(line);
  size_t count = 0;
  for (bool has_more = true; has_more; ++count) {
    if (count == fields.size()) fields.emplace_back();
    std::string& field = fields[count];
    field.clear();
    while (line.starts_with(' ')) line.remove_prefix(1);
    if (!take_quoted(line, field)) return false;
    const size_t end = delimiter == ' ' ? line.rfind(' ') : line.find(delimiter);
    field += trim_field(line.substr(0, end));
    has_more = end != std::string_view::npos;
    if (has_more) line.remove_prefix(end + 1);
  }
  fields.resize(count);
  return true;
}

}  // namespace swav::dataset
