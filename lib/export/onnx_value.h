#pragma once

#include <ATen/ops/full.h>

#include "formats/onnx_file.h"

namespace swav::commands {

// A float32 tensor of an ONNX graph, with arithmetic that adds its nodes to the file.
struct OnnxValue {
  formats::OnnxFile* file;
  std::string name;

  OnnxValue with(const std::string& op, std::vector<std::string> others = {},
                 const formats::OnnxFile::Attributes& attributes = {}) const {
    others.insert(others.begin(), name);
    return {file, file->node(op, others, attributes)};
  }
  OnnxValue number(double value) const {
    return {file, file->tensor(at::full({}, value, at::kFloat))};
  }

  OnnxValue operator+(const OnnxValue& other) const { return with("Add", {other.name}); }
  OnnxValue operator-(const OnnxValue& other) const { return with("Sub", {other.name}); }
  OnnxValue operator*(const OnnxValue& other) const { return with("Mul", {other.name}); }
  OnnxValue operator/(const OnnxValue& other) const { return with("Div", {other.name}); }
  OnnxValue operator+(double value) const { return *this + number(value); }
  OnnxValue operator-(double value) const { return *this - number(value); }
  OnnxValue operator*(double value) const { return *this * number(value); }
  OnnxValue operator/(double value) const { return *this / number(value); }

  OnnxValue at_least(double value) const { return with("Max", {number(value).name}); }
  OnnxValue at_most(double value) const { return with("Min", {number(value).name}); }
  OnnxValue reshape(const formats::OnnxFile::Integers& shape) const {
    return with("Reshape", {file->integers(shape)});
  }

  // Its length along `dim`, as a scalar.
  OnnxValue extent(int64_t dim) const {
    return with("Shape")
        .with("Gather", {file->tensor(at::full({}, dim, at::kLong))})
        .with("Cast", {}, {{"to", formats::OnnxFile::float_type}});
  }

  // 0, 1, 2 and so on, up to this scalar.
  OnnxValue count_up() const { return number(0).with("Range", {name, number(1).name}); }
};

}  // namespace swav::commands
