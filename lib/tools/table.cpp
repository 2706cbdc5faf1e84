#include "tools/table.h"

#include <array>

#include <fmt/format.h>

#include "dataset/csv.h"

namespace swav::tools {
namespace {

bool looks_like_formula(std::string_view text) { return text.find_first_of("=+-@\t\r") == 0; }

// An image in a shard has only a name, which a spreadsheet must not take for a formula.
std::string path_of(const dataset::ImageSet& images, int64_t image) {
  if (const fs::path file = images.file(image); !file.empty()) return fs::absolute(file);
  const std::string name = images.name(image);
  return looks_like_formula(name) ? "./" + name : name;
}

}  // namespace

Table::Table(const fs::path& path, dataset::ImageSet images, Columns columns)
    : file_(path), images_(std::move(images)) {
  constexpr std::array headers = {"path\n", "path,cluster,score\n", "path,class,probability\n"};
  file_.write(headers.at(static_cast<size_t>(columns)));
}

void Table::append(std::span<const int64_t> images) {
  write(images, [](size_t) { return ""; });
}

void Table::append(std::span<const int64_t> images, const Assignment& assignment) {
  write(images, [&](size_t row) {
    return fmt::format(",{},{:.6f}", assignment.clusters.const_data_ptr<int64_t>()[row],
                       assignment.scores.const_data_ptr<float>()[row]);
  });
}

void Table::append(std::span<const int64_t> images, const Prediction& prediction,
                   const std::vector<std::string>& classes) {
  write(images, [&](size_t row) {
    const std::string& name = classes.at(prediction.classes.const_data_ptr<int64_t>()[row]);
    return fmt::format(",{},{:.6f}", dataset::csv_field(name),
                       prediction.probabilities.const_data_ptr<float>()[row]);
  });
}

void Table::write(std::span<const int64_t> images, const std::function<std::string(size_t)>& rest) {
  std::string text;
  for (size_t row = 0; row < images.size(); ++row)
    text += dataset::csv_field(path_of(images_, images[row])) + rest(row) + '\n';
  file_.write(text);
}

}  // namespace swav::tools
