#include "tools/table.h"

#include <array>

#include <fmt/format.h>

namespace swav::tools {
namespace {

bool looks_like_formula(std::string_view text) { return text.find_first_of("=+-@\t\r") == 0; }

// An image in a shard has only a name, which a spreadsheet must not take for a formula.
std::string path_of(const dataset::ImageSet& images, int64_t image) {
  if (const fs::path file = images.file(image); !file.empty()) return fs::absolute(file);
  const std::string name = images.name(image);
  return looks_like_formula(name) ? "./" + name : name;
}

// As RFC 4180 has it.
std::string cell(const std::string& text) {
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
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
    const bool is_number = name.find_first_not_of("0123456789.", 1) == std::string::npos;
    return fmt::format(",{},{:.6f}",
                       cell(looks_like_formula(name) && !is_number ? "'" + name : name),
                       prediction.probabilities.const_data_ptr<float>()[row]);
  });
}

void Table::write(std::span<const int64_t> images, const std::function<std::string(size_t)>& rest) {
  std::string text;
  for (size_t row = 0; row < images.size(); ++row)
    text += cell(path_of(images_, images[row])) + rest(row) + '\n';
  file_.write(text);
}

}  // namespace swav::tools
