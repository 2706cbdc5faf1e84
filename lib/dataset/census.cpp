#include "dataset/census.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/text.h"
#include "image/format.h"

namespace swav::dataset {
namespace {

constexpr int64_t shown_examples = 5;
constexpr std::string_view sidecars = " txt json jsonl xml csv tsv xmp aae md yaml yml npy cls ";

}  // namespace

void Examples::add(std::string_view name) {
  if (++count_ <= shown_examples) first_ += fmt::format("{}{}", count_ > 1 ? ", " : "", name);
}

std::string Examples::text() const {
  if (count_ <= shown_examples) return first_;
  return fmt::format("{} and {} more", first_, with_commas(count_ - shown_examples));
}

bool is_litter(std::string_view name, bool is_folder) {
  if (name.starts_with('.')) {
    return is_folder || name.starts_with("._") || name.starts_with(".trashed-") ||
           !image::format_of_name(name);
  }
  constexpr auto names = std::to_array<std::string_view>(
      {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "#recycle", "system volume information",
       "lost+found", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"});
  return name.ends_with("Zone.Identifier") || name.ends_with('~') ||
         std::ranges::find(names, lowercase(name)) != names.end();
}

bool Census::admit(std::string_view name, const std::function<std::string()>& first_bytes) {
  const image::Format* format = image::format_of_name(name);
  if (format && format->is_readable) return true;
  if (!image::has_extension(name, sidecars)) {
    // Camera raw files are TIFF inside, with only a thumbnail where the picture would be.
    const image::Format* content = image::format_of_content(first_bytes());
    if (content && !(format && content->name == "TIFF")) format = content;
  }
  if (format && format->is_readable) return true;
  (format ? unreadable_[format->name] : others_).add(name);
  return false;
}

std::vector<std::string> Census::notes() const {
  std::vector<std::string> notes;
  notes.reserve(unreadable_.size() + 1);
  for (const auto& [format, files] : unreadable_) {
    notes.push_back(
        fmt::format("left out {}, a format that cannot be read: {}; convert to JPEG or PNG",
                    count_of(files.count(), fmt::format("{} file", format)), files.text()));
  }
  if (others_.count() > 0) {
    notes.push_back(fmt::format("left out {} with no image: {}", count_of(others_.count(), "file"),
                                others_.text()));
  }
  if (links_.count() > 0) {
    notes.push_back(
        fmt::format("left out links: {}; make the tar file with --dereference --hard-dereference",
                    links_.text()));
  }
  return notes;
}

}  // namespace swav::dataset
