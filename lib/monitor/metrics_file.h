#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/files.h"

namespace swav::monitor {

// The fields of a line that follow `step`.
using Fields = std::vector<std::pair<std::string, std::variant<double, int64_t, std::string>>>;

// metrics.jsonl: one JSON object a line, each in a single write.
class MetricsFile {
 public:
  // Keeps the first `lines` complete lines, which are those that the checkpoint knew of, and cuts
  // off the rest: the resumed run writes them again.
  MetricsFile(fs::path path, int64_t lines);

  // The step of the last complete line; 0 if there is none.
  static int64_t last_step(const fs::path& path);

  void write(int64_t step, const Fields& fields);
  int64_t lines() const { return lines_; }

  // A line triggered by wall time. It is marked, and lines() does not count it, so no checkpoint
  // depends on the clock.
  void write_by_clock(int64_t step, Fields fields);
  bool has_line_by_clock() const { return has_line_by_clock_; }

  // Makes the lines so far survive a power cut. Any thread may call it.
  void sync() const;

 private:
  void append(int64_t step, const Fields& fields);

  fs::path path_;
  FileDescriptor descriptor_;
  int64_t lines_ = 0;
  bool has_line_by_clock_ = false;
};

}  // namespace swav::monitor
