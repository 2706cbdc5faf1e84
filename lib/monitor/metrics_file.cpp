#include "monitor/metrics_file.h"

#include <cerrno>
#include <fstream>

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "base/json.h"

namespace swav::monitor {

MetricsFile::MetricsFile(fs::path path, int64_t lines)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) throw_write_error(path_, errno);
  std::ifstream old(path_);
  off_t bytes = 0;
  for (std::string line; lines_ < lines && std::getline(old, line) && !old.eof();) {
    bytes += std::ssize(line) + 1;
    const bool is_by_clock = line.ends_with(R"("by_clock":1})");
    has_line_by_clock_ |= is_by_clock;
    lines_ += !is_by_clock;
  }
  if (ftruncate(descriptor_, bytes) != 0) throw_write_error(path_, errno);
}

int64_t MetricsFile::last_step(const fs::path& path) {
  std::ifstream file(path);
  int64_t step = 0;
  constexpr std::string_view start = R"({"step":)";
  for (std::string line; std::getline(file, line) && !file.eof();) {
    if (line.starts_with(start)) step = std::strtoll(&line[start.size()], nullptr, 10);
  }
  return step;
}

void MetricsFile::write(int64_t step, const Fields& fields) {
  append(step, fields);
  ++lines_;
}

void MetricsFile::write_by_clock(int64_t step, Fields fields) {
  fields.emplace_back("by_clock", int64_t{1});
  append(step, fields);
  has_line_by_clock_ = true;
}

void MetricsFile::append(int64_t step, const Fields& fields) {
  Json object = {{"step", step}};
  for (const auto& [name, value] : fields) {
    object[name] = std::visit([](const auto& plain) { return Json(plain); }, value);
  }
  const off_t end = lseek(descriptor_, 0, SEEK_END);
  try {
    write_all(descriptor_, json_text(object) + '\n', path_);
  } catch (...) {
    std::ignore = ftruncate(descriptor_, end);  // A full disk may have taken half the line.
    throw;
  }
}

void MetricsFile::sync() const {
  if (fsync(descriptor_) != 0) throw_write_error(path_, errno);
}

}  // namespace swav::monitor
