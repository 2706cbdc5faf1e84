#include "base/counter.h"

#include "base/log.h"
#include "base/text.h"

namespace swav {

Counter::Counter(int64_t total, Line line)
    : total_(total), line_(std::move(line)), is_terminal_(log::terminal_width() > 0) {}

Counter::Counter(std::string activity, int64_t total)
    : Counter(total,
              [activity = std::move(activity), total](int64_t done, const std::string& left) {
                return fmt::format("{} {} of {}, {} left", activity, with_commas(done),
                                   count_of(total, "image"), left);
              }) {}

Counter::~Counter() { log::set_status(""); }

void Counter::show(int64_t done) {
  if (done == 0 || since_shown_.seconds() < (is_terminal_ ? 0.2 : 30)) return;
  since_shown_.restart();
  const std::string line =
      line_(done, format_seconds(since_start_.seconds() / done * (total_ - done)));
  if (is_terminal_) {
    log::set_status(line);
  } else {
    log::info("{}", line);
  }
}

}  // namespace swav
