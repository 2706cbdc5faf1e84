#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "formats/tensors.h"
#include "state/state.h"

namespace swav::nn {

// What a model computes in evaluation mode, as data. An ONNX file and a Python module are both made
// from it. Running a network on Value::input() fills it.
class Graph {
 public:
  using Name = std::string;  // of `input`, of a tensor or of a step's result
  using Integers = std::vector<int64_t>;
  using Attributes = std::map<std::string, std::variant<int64_t, double, Integers>>;

  struct Step {
    std::string op;
    std::vector<Name> inputs;
    Attributes attributes;
    Name result;
  };

  static constexpr const char* input = "input";  // normalised [images, channels, height, width]

  explicit Graph(const State& state) : state_(state) {}

  Name add_step(std::string op, std::vector<Name> inputs, Attributes attributes);

  // Under its name in the state, or else as a constant.
  Name add_tensor(const at::Tensor& values);

  // Drops the steps and tensors that none of `needed` depends on.
  void prune(std::set<Name> needed);

  const std::vector<Step>& steps() const { return steps_; }
  const formats::Tensors& tensors() const { return tensors_; }

 private:
  const State& state_;
  std::vector<Step> steps_;
  formats::Tensors tensors_;
};

}  // namespace swav::nn
