#include "nn/replay.h"

#include <algorithm>
#include <ranges>

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/group_norm.h>

#include "nn/transformer.h"
#include "ops/attention.h"

namespace swav::nn {
namespace {

// A step and its inputs, none of which is traced.
struct StepCall {
  const Graph::Step& step;
  const std::vector<Value>& in;

  template <typename T = int64_t>
  T get(const std::string& attribute) const {
    return std::get<T>(step.attributes.at(attribute));
  }

  // Undefined beyond the last.
  at::Tensor operator[](size_t i) const { return i < in.size() ? in[i].tensor() : at::Tensor(); }
};

Value compute_layer(const StepCall& c) {
  const std::string& op = c.step.op;
  if (op == "conv2d")
    return at::conv2d(c[0], c[1], c[2], c.get("stride"), c.get("padding"), c.get("dilation"),
                      c.get("groups"));
  if (op == "linear") return linear(c.in[0], c[1], c[2]);
  if (op == "group_norm") return at::group_norm(c[0], c.get("groups"), c[1], c[2]);
  if (op == "layer_norm") return ops::LayerNorm{c[1], c[2], c.get<double>("eps")}(c[0]);
  if (op == "attention") return ops::attention(c[0], c.get("heads"));
  if (op == "resize_positions") {
    const PositionTable::Shape shape{.grid = c.get("grid"),
                                     .width = c[0].size(2),
                                     .offset = c.get<double>("offset"),
                                     .antialias = c.get("antialias") != 0,
                                     .has_class_token = false};
    return PositionTable(c[0], shape).resized(c[1].size(2), c[1].size(3));
  }
  TORCH_CHECK(op.starts_with("batch_norm"), "a graph has the unknown step ", op);
  return at::batch_norm(c[0], c[1], c[2], c[3], c[4], /*training=*/false, 0, c.get<double>("eps"),
                        /*cudnn_enabled=*/false);
}

Value compute(const StepCall& c) {
  static const std::map<std::string, Activation> of_one = {
      {"average", global_average},
      {"cell_middles", cell_middles},
      {"exp", exp},
      {"gelu", gelu},
      {"hard_sigmoid", hard_sigmoid},
      {"hard_swish", hard_swish},
      {"length", length},
      {"max_pool", max_pool},
      {"relu", relu},
      {"sigmoid", sigmoid},
      {"silu", silu},
      {"sqrt", sqrt},
      {"tanh_gelu", tanh_gelu},
  };
  static const std::map<std::string, Value (*)(const Value&, const Value&)> of_two = {
      {"add", operator+ },
       {"sub", operator- },
        {"mul", operator* },
         {
             "div",
             operator/ },
             {"matmul", matmul},
             {"reshape_as", reshape_as},
        };
  const std::string& op = c.step.op;
  const Value& x = c.in[0];
  if (of_one.contains(op)) return of_one.at(op)(x);
  if (of_two.contains(op)) return of_two.at(op)(x, c.in[1]);
  if (op == "cat") return cat(c.in, c.get("dim"));
  if (op == "dequantise") return dequantise(x, c[1], c.get("dim"));
  if (op == "mean") return mean(x, c.get("dim"));
  if (op == "mean_of_largest") return mean_of_largest(x, c.get("count"));
  if (op == "narrow") return narrow(x, c.get("dim"), c.get("start"), c.get("length"));
  if (op == "pad_same") return pad_same(x, c.get("kernel"));
  if (op == "permute") return permute(x, c.get<Graph::Integers>("dims"));
  if (op == "prepend") return prepend({x}, c.in[1]);
  if (op == "reshape") return reshape(x, c.get<Graph::Integers>("shape"));
  if (op == "resize") return resize(x, c.in[1], c.get("align_corners") != 0);
  if (op == "round_to_bytes") return round_to_bytes(x, c.get<double>("scale"), c.get("zero"));
  if (op == "skip") return skip(x, c.get("dim"), c.get("count"));
  if (op == "softmax") return softmax(x, c.get("dim"));
  return compute_layer(c);
}

}  // namespace

Value apply(const Graph::Step& step, const std::vector<Value>& inputs) {
  if (std::ranges::any_of(inputs, &Value::is_traced))
    return Value::record(step.op, inputs, step.attributes);
  return compute({step, inputs});
}

std::vector<Value> replay(const Graph& graph, const Value& input,
                          const std::vector<Graph::Name>& wanted, const ApplyStep& each) {
  std::map<Graph::Name, const Graph::Step*> last_user;  // null for what is wanted
  for (const Graph::Name& name : wanted) last_user[name] = nullptr;
  for (const Graph::Step& step : std::views::reverse(graph.steps())) {
    if (!last_user.contains(step.result)) continue;
    for (const Graph::Name& name : step.inputs) last_user.try_emplace(name, &step);
  }
  std::map<Graph::Name, Value> values = {{Graph::input, input}};
  const auto values_of = [&](const std::vector<Graph::Name>& names) {
    std::vector<Value> found(names.size());
    std::ranges::transform(names, found.begin(), [&](const Graph::Name& name) {
      return values.contains(name) ? values.at(name) : input.lift(graph.tensors().at(name));
    });
    return found;
  };
  for (const Graph::Step& step : graph.steps()) {
    if (!last_user.contains(step.result)) continue;
    values[step.result] = each(step, values_of(step.inputs));
    for (const Graph::Name& name : step.inputs) {
      if (last_user.at(name) == &step) values.erase(name);
    }
  }
  return values_of(wanted);
}

}  // namespace swav::nn
