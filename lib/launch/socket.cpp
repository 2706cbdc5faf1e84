#include "launch/socket.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <vector>

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/log.h"

namespace swav::launch {
namespace {

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  return {error == 0 ? found : nullptr, freeaddrinfo};
}

template <typename T>
void set_option(int descriptor, int level, int option, T value) {
  setsockopt(descriptor, level, option, &value, sizeof value);
}

bool bind_to(int descriptor, const addrinfo& address) {
  set_option(descriptor, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.ai_family == AF_INET6) set_option(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  return bind(descriptor, address.ai_addr, address.ai_addrlen) == 0;
}

std::string numeric_host(const addrinfo& address) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(address.ai_addr, address.ai_addrlen, host.data(), host.size(), nullptr, 0,
              NI_NUMERICHOST);
  return host.data();
}

struct Endpoint {
  std::string address;
  int port = 0;
};

Endpoint endpoint(int descriptor, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (query(descriptor, address, &length) != 0 ||
      getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    throw Error("cannot read the address of a socket: {}", std::strerror(errno));
  }
  return {host.data(), std::stoi(port.data())};
}

}  // namespace

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

Socket::Socket(int family) : descriptor_(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)) {}

Socket Socket::listen(const std::string& host, int port, bool is_for_other_machines) {
  const Addresses addresses = resolve(host, port);
  if (!addresses) throw InputError("the master address '{}' is not a valid address", host);
  std::vector<const addrinfo*> usable;
  for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
    if (!is_for_other_machines || is_loopback(host) || !is_loopback(numeric_host(*address)))
      usable.push_back(address);
  }
  if (usable.empty()) {
    log::warn(
        "{} is only a loopback address on its own machine, so other machines cannot reach rank 0; "
        "give its IP address as --master-addr or MASTER_ADDR",
        host);
    usable = {addresses.get()};
  }
  int code = 0;
  for (const addrinfo* address : usable) {
    Socket result(address->ai_family);
    if (bind_to(result.descriptor_, *address) && ::listen(result.descriptor_, SOMAXCONN) == 0)
      return result;
    code = errno;
    if (code == EADDRINUSE) break;
  }
  if (code == EADDRNOTAVAIL) {
    throw InputError(
        "the master address {} is not one of this machine's; give rank 0 one of its own, or "
        "0.0.0.0 for all of them if the other nodes reach it through a gateway",
        host);
  }
  throw Error(
      "rank 0 cannot listen on port {}: {}. If another job has that port, choose one with "
      "--master-port or MASTER_PORT; otherwise rank 0 was started twice",
      port, std::strerror(code));
}

Socket Socket::reserve_port() {
  Socket result(AF_INET);
  if (!bind_to(result.descriptor_, *resolve(loopback, 0))) {
    throw Error("cannot open a port on {} for the ranks: {}", loopback, std::strerror(errno));
  }
  return result;
}

std::optional<Socket> Socket::connect(const std::string& host, int port) {
  const Addresses addresses = resolve(host, port);
  for (const addrinfo* address = addresses.get(); address; address = address->ai_next) {
    Socket result(address->ai_family);
    set_option(result.descriptor_, SOL_SOCKET, SO_SNDTIMEO, timeval{.tv_sec = 2});
    if (::connect(result.descriptor_, address->ai_addr, address->ai_addrlen) == 0) return result;
  }
  return std::nullopt;
}

int Socket::port() const { return endpoint(descriptor_, getsockname).port; }
std::string Socket::local_address() const { return endpoint(descriptor_, getsockname).address; }
std::string Socket::remote_address() const { return endpoint(descriptor_, getpeername).address; }

}  // namespace swav::launch
