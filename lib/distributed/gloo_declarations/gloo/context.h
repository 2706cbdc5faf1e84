#pragma once

// LibTorch's ProcessGroupGloo.hpp includes Gloo's headers, which its packages often leave out. It
// holds Gloo's types only through pointers, so these declarations do where the real ones are
// absent.

#include <chrono>
#include <string>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): the names are Gloo's.
namespace gloo {

class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};

namespace transport {

class Device;

class UnboundBuffer {
 public:
  virtual ~UnboundBuffer();
};

}  // namespace transport

namespace rendezvous {

class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys,
                    const std::chrono::milliseconds& timeout) = 0;
};

}  // namespace rendezvous
}  // namespace gloo
// NOLINTEND(readability-identifier-naming)
