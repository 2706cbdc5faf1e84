#pragma once

#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace swav {

namespace exit_status {
constexpr int finished = 0;
constexpr int failed = 1;
constexpr int bad_input = 2;
constexpr int stopped = 75;
}  // namespace exit_status

// A failure while running: exit status 1. Messages name the place, the cause and the remedy.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// Bad usage, config or input, which a retry will not fix: exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

// Images that were readable have vanished or changed: exit status 1.
class Outage : public Error {
 public:
  using Error::Error;
};

// A server has not answered for too long. The same command may succeed later: exit status 75.
class Unavailable : public Outage {
 public:
  using Outage::Outage;
};

// The ranks agreed to stop for a signal: exit status 75.
class Interrupted : public Error {
 public:
  using Error::Error;
};

}  // namespace swav
