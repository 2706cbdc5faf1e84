#include "outputs/table.h"

#include <utility>

#include "base/url.h"
#include "dataset/tables/csv.h"

namespace swav::commands {

std::string path_of(const dataset::ImageSet& images, int64_t image) {
  if (const fs::path file = images.file(image); !file.empty())
    return absolute_path(file).string() + images.position(image);
  const std::string name = images.name(image);
  const bool looks_like_formula = name.find_first_of("=+-@\t\r") == 0;
  return looks_like_formula ? "./" + name : name;
}

std::string header_of(const std::vector<std::string>& columns) {
  std::string line = "path";
  for (const std::string& title : columns) line += ',' + dataset::csv_field(title);
  return line;
}

Table::Table(const fs::path& path, dataset::ImageSet images,
             const std::vector<std::string>& columns)
    : file_(path), images_(std::move(images)), unwritten_(header_of(columns) + '\n') {}

void Table::commit() {
  file_.write(unwritten_);
  file_.commit();
}

void Table::append(const dataset::ImageSet& set, int64_t image,
                   const std::vector<std::string>& cells) {
  unwritten_ += dataset::csv_field(path_of(set, image));
  for (const std::string& cell : cells) unwritten_ += ',' + dataset::csv_field(cell);
  unwritten_ += '\n';
  if (unwritten_.size() > 1 << 16) file_.write(std::exchange(unwritten_, {}));
}

}  // namespace swav::commands
