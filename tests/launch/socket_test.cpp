#include "launch/socket.h"

#include <arpa/inet.h>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <unistd.h>

namespace swav::test {

TEST_CASE("rank 0 listens only on the address that it was given") {
  const bool is_for_other_machines = GENERATE(false, true);
  // The second is a name for the first, as a machine's own name often is.
  for (const char* host : {"127.0.1.1", "0x7f000101"}) {
    const int descriptor = launch::Socket::listen(host, 0, is_for_other_machines).release();
    sockaddr_in address{};
    socklen_t size = sizeof(address);
    getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size);
    close(descriptor);
    CHECK(ntohl(address.sin_addr.s_addr) == 0x7f000101);
  }
  CHECK_THROWS_WITH(launch::Socket::listen("192.0.2.1", 0),
                    Catch::Matchers::ContainsSubstring("not one of this machine's"));
}

}  // namespace swav::test
