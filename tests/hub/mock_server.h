#pragma once

#include <array>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include <fmt/format.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launch/socket.h"

namespace swav::test {

// Answers HTTP requests on a loopback port, one at a time, and closes each connection.
class MockServer {
 public:
  explicit MockServer(std::function<std::string(const std::string& request)> answer)
      : answer_(std::move(answer)) {
    auto socket = launch::Socket::listen(launch::loopback, 0);
    url_ = fmt::format("http://{}:{}", launch::loopback, socket.port());
    listener_ = socket.release();
    thread_ = std::thread([this] {
      for (int client = 0; (client = accept(listener_, nullptr, nullptr)) >= 0; close(client))
        serve(client);
    });
  }
  MockServer(const MockServer&) = delete;
  MockServer& operator=(const MockServer&) = delete;
  ~MockServer() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  const std::string& url() const { return url_; }

  // The requests since the last call, with their headers.
  std::string take_requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, "");
  }

 private:
  void serve(int client) {
    std::string request;
    std::array<char, 4096> block;
    while (!request.ends_with("\r\n\r\n")) {
      const ssize_t count = read(client, block.data(), block.size());
      if (count <= 0) return;
      request.append(block.data(), count);
    }
    std::unique_lock lock(mutex_);
    requests_ += request;
    const std::string reply = answer_(request);
    lock.unlock();
    send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    // An empty reply stands for silence, which lasts until the client gives up.
    if (reply.empty() && read(client, block.data(), 1) < 0) return;
  }

  std::function<std::string(const std::string&)> answer_;
  std::string url_;
  int listener_;
  std::mutex mutex_;
  std::string requests_;
  std::thread thread_;
};

}  // namespace swav::test
