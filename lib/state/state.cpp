#include "state/state.h"

#include <algorithm>
#include <stdexcept>

namespace swav {

std::vector<int64_t> State::Entry::full_shape() const {
  std::vector<int64_t> shape = tensor.sizes().vec();
  if (sharding) shape.at(sharding->dim) = sharding->total;
  return shape;
}

at::Tensor State::add(Entry entry) {
  if (find(entry.name))
    throw std::logic_error("the state already has a tensor named " + entry.name);
  return entries_.emplace_back(std::move(entry)).tensor;
}

const State::Entry* State::find(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &Entry::name);
  return found == entries_.end() ? nullptr : &*found;
}

}  // namespace swav
