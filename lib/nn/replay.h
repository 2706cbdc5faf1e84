#pragma once

#include <functional>

#include "nn/value.h"

// Running a Graph again: on a tensor, which computes it, or on a traced value, which copies it.
namespace swav::nn {

// One step, with a value for each of its inputs.
Value apply(const Graph::Step& step, const std::vector<Value>& inputs);

using ApplyStep = std::function<Value(const Graph::Step&, const std::vector<Value>&)>;

// The values named in `wanted`. Only the steps that they need are given to `each`.
std::vector<Value> replay(const Graph& graph, const Value& input,
                          const std::vector<Graph::Name>& wanted, const ApplyStep& each = apply);

}  // namespace swav::nn
