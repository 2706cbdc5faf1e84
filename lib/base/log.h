#pragma once

#include <filesystem>
#include <string_view>
#include <utility>

#include <fmt/format.h>

// Messages for people, on standard error. Every function may be called from any thread.
namespace swav::log {

// A rank_warning is about something that only this rank can see.
enum class Level { info, warning, rank_warning, error };

// Writes and flushes one message. Control characters, which file names can hold, are escaped.
void write(Level level, std::string_view message);

// Rank 0 prints everything. Others print errors and rank warnings, marked with their rank.
void set_rank(int rank);

// Appends the messages so far and every later one, each with its time, to `file`.
void copy_to(const std::filesystem::path& file);

// The columns of the terminal on standard error, or 0 if it is none.
int terminal_width();

// Keeps `line` below the messages on a terminal, replacing the one before. Empty removes it.
void set_status(std::string_view line);

template <typename... Args>
void info(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::info, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  write(Level::warning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace swav::log
