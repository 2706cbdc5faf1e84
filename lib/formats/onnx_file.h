#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "base/files.h"
#include "formats/tensors.h"

namespace swav::formats {

// An ONNX model of operator set 17, built node by node.
class OnnxFile {
 public:
  using Integers = std::vector<int64_t>;
  using Attributes = std::map<std::string, std::variant<int64_t, double, Integers, std::string>>;
  using Shape = std::vector<std::variant<int64_t, std::string>>;  // A name stands for any extent.

  static constexpr int64_t float_type = 1;  // as Cast names it

  // Both are float32.
  void input(const std::string& name, const Shape& shape);
  void output(const std::string& name, const Shape& shape);

  // Each returns the name of its result, which it makes up if given none. An operator may
  // insist on further results.
  std::string node(const std::string& op, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {}, std::string name = "",
                   int unused_results = 0);
  std::string tensor(const at::Tensor& values, std::string name = "");  // float32 or integers
  std::string integers(const Integers& values);

  // Throws InputError for a model over the format's limit of 2 GB.
  void write(const fs::path& path, const Metadata& metadata) const;

 private:
  std::string fresh(std::string name);

  std::string graph_;
  int64_t names_ = 0;
};

}  // namespace swav::formats
