#include "base/log.h"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <mutex>
#include <string>

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"
#include "base/url.h"

namespace swav::log {
namespace {

constexpr size_t max_backlog = 1 << 20;
constexpr std::string_view erase_line = "\r\033[K";

struct Sink {
  std::mutex mutex;
  int rank = 0;
  std::string status;
  std::ofstream file;
  std::string backlog;  // what came before there was a file
};

Sink& sink() {
  static Sink instance;
  return instance;
}

// One write a message, so that the lines of several ranks do not interleave.
void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

std::string timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%F %T", localtime_r(&now, &parts));
  return text.data();
}

}  // namespace

void write(Level level, std::string_view message) {
  constexpr std::array labels = {"", "warning: ", "warning: ", "error: "};
  Sink& out = sink();
  const std::scoped_lock lock(out.mutex);
  if (out.rank != 0 && level < Level::rank_warning) return;
  const std::string line = fmt::format("{}{}{}\n", labels.at(static_cast<size_t>(level)),
                                       out.rank == 0 ? "" : fmt::format("rank {}: ", out.rank),
                                       printable(without_secrets(message), "\n"));
  print(out.status.empty() ? line : fmt::format("{}{}{}", erase_line, line, out.status));
  if (out.backlog.size() < max_backlog) out.backlog += timestamp() + ' ' + line;
  if (out.file.is_open()) out.file << std::exchange(out.backlog, {}) << std::flush;
}

void set_rank(int rank) {
  const std::scoped_lock lock(sink().mutex);
  sink().rank = rank;
}

void copy_to(const std::filesystem::path& file) {
  const std::scoped_lock lock(sink().mutex);
  sink().file = std::ofstream(file, std::ios::app);
  sink().file << std::exchange(sink().backlog, {}) << std::flush;
}

int terminal_width() {
  const char* term = std::getenv("TERM");
  if (!isatty(STDERR_FILENO) || (term && std::string_view(term) == "dumb")) return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void set_status(std::string_view line) {
  Sink& out = sink();
  const std::scoped_lock lock(out.mutex);
  if (out.rank != 0 || terminal_width() == 0 || line == out.status) return;
  out.status = line;
  print(fmt::format("{}{}", erase_line, line));
}

}  // namespace swav::log
