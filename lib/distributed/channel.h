#pragma once

#include <functional>

#include "distributed/group.h"

namespace swav::dist {

// A group with connections of its own, so that its traffic never queues behind another's.
class Channel : public Group {
 public:
  using Wait = std::function<void()>;

  // Begins a sum. `tensor` holds it once the result has been called.
  virtual Wait start_sum(const at::Tensor& /*tensor*/) const {
    return [] {};
  }
};

}  // namespace swav::dist
