#include "nn/graph.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

namespace swav::nn {

Graph::Name Graph::add_step(std::string op, std::vector<Name> inputs, Attributes attributes) {
  Name result = fmt::format("{}_{}", op, steps_.size());
  steps_.push_back({std::move(op), std::move(inputs), std::move(attributes), result});
  return result;
}

Graph::Name Graph::add_tensor(const at::Tensor& values) {
  const auto entry = std::ranges::find_if(
      state_.entries(), [&](const State::Entry& each) { return each.tensor.is_same(values); });
  Name name =
      entry == state_.entries().end() ? fmt::format("constant_{}", tensors_.size()) : entry->name;
  tensors_[name] = values;
  return name;
}

void Graph::prune(std::set<Name> needed) {
  for (const Step& step : std::views::reverse(steps_)) {
    if (needed.contains(step.result)) needed.insert(step.inputs.begin(), step.inputs.end());
  }
  std::erase_if(steps_, [&](const Step& step) { return !needed.contains(step.result); });
  std::erase_if(tensors_, [&](const auto& named) { return !needed.contains(named.first); });
}

}  // namespace swav::nn
