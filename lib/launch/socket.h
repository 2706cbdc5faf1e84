#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace swav::launch {

constexpr auto loopback = "127.0.0.1";
constexpr int default_port = 29'500;

bool is_loopback(std::string_view host);

class Socket {
 public:
  // Listens on `port` of `host` only. If other machines must connect, it prefers an address of
  // `host` that is not loopback, and warns if there is none.
  static Socket listen(const std::string& host, int port, bool is_for_other_machines = false);

  // Takes a free loopback port, which other programs are not given but listen() may use.
  static Socket reserve_port();

  // Nothing if `host` is unknown, or has not accepted within a few seconds.
  static std::optional<Socket> connect(const std::string& host, int port);

  int release() { return descriptor_.release(); }
  int port() const;
  std::string local_address() const;
  std::string remote_address() const;

 private:
  explicit Socket(int family);

  FileDescriptor descriptor_;
};

}  // namespace swav::launch
