#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "formats/tensors.h"
#include "state/state.h"

namespace swav::model {

// What a model computes in evaluation mode, as data: an ONNX file and a Python module are both made
// from it. The wheel's network.py defines the operations.
class Graph {
 public:
  using Value = std::string;  // the name of `input`, of a tensor or of a step's result
  using Integers = std::vector<int64_t>;
  using Attributes = std::map<std::string, std::variant<int64_t, double, Integers>>;

  struct Step {
    std::string op;
    std::vector<Value> inputs;
    Attributes attributes;
    Value result;
  };

  // As model::Features.
  struct Features {
    Value pooled;
    std::vector<Value> maps;
  };

  static constexpr int64_t any = -1;  // an extent that follows from the input

  struct Output {
    std::string name;
    Value value;
    Integers shape;  // of one image's
  };

  static constexpr const char* input = "input";  // normalised [images, channels, height, width]

  explicit Graph(const State& state) : state_(state) {}

  Value operator()(std::string op, std::vector<Value> inputs, Attributes attributes = {});

  // A 0 in `shape` keeps that extent, and -1 takes the rest.
  Value reshape(const Value& x, Integers shape) {
    return (*this)("reshape", {x}, {{"shape", std::move(shape)}});
  }
  Value permute(const Value& x, Integers dims) {
    return (*this)("permute", {x}, {{"dims", std::move(dims)}});
  }
  Value narrow(const Value& x, int64_t dim, int64_t start, int64_t length) {
    return (*this)("narrow", {x}, {{"dim", dim}, {"start", start}, {"length", length}});
  }
  Value skip(const Value& x, int64_t dim, int64_t count) {
    return (*this)("skip", {x}, {{"dim", dim}, {"count", count}});
  }

  // Under its name in the state, or else as a constant.
  Value tensor(const at::Tensor& values);

  // Drops the steps and tensors that none of `outputs` needs.
  void prune(const std::vector<Output>& outputs);

  const std::vector<Step>& steps() const { return steps_; }
  const formats::Tensors& tensors() const { return tensors_; }

  bool takes_any_size = true;

 private:
  const State& state_;
  std::vector<Step> steps_;
  formats::Tensors tensors_;
};

}  // namespace swav::model
