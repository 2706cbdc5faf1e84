// The field numbers are those of onnx.proto.

#include "formats/onnx_file.h"

#include <ATen/ops/tensor.h>

#include "base/error.h"
#include "formats/protobuf.h"

namespace swav::formats {
namespace {

using protobuf::nested, protobuf::floating, protobuf::integer;

enum ModelField {
  model_ir_version = 1,
  model_producer = 2,
  model_graph = 7,
  model_opset = 8,
  model_metadata = 14
};
enum GraphField {
  graph_node = 1,
  graph_name = 2,
  graph_initializer = 5,
  graph_input = 11,
  graph_output = 12
};
enum NodeField { node_input = 1, node_output, node_name, node_op, node_attribute };
enum AttributeField {
  attribute_name = 1,
  attribute_float = 2,
  attribute_int = 3,
  attribute_text = 4,
  attribute_ints = 8,
  attribute_type = 20
};
enum AttributeType { of_float = 1, of_int = 2, of_text = 3, of_ints = 7 };
enum TensorField { tensor_dims = 1, tensor_type = 2, tensor_name = 8, tensor_bytes = 9 };

int64_t data_type(at::ScalarType type) {
  static const std::map<at::ScalarType, int64_t> numbers = {{at::kFloat, OnnxFile::float_type},
                                                            {at::kByte, 2},
                                                            {at::kChar, 3},
                                                            {at::kInt, 6},
                                                            {at::kLong, 7}};
  return numbers.at(type);
}

std::string attribute(int64_t value) {
  return integer(attribute_int, value) + integer(attribute_type, of_int);
}
std::string attribute(double value) {
  return floating(attribute_float, static_cast<float>(value)) + integer(attribute_type, of_float);
}
std::string attribute(const std::string& text) {
  return nested(attribute_text, text) + integer(attribute_type, of_text);
}
std::string attribute(const OnnxFile::Integers& values) {
  std::string bytes;
  for (const int64_t value : values) bytes += integer(attribute_ints, value);
  return bytes + integer(attribute_type, of_ints);
}

// ValueInfoProto{name, type{tensor_type{elem_type, shape{dim{dim_value or dim_param}}}}}
std::string value_info(const std::string& name, const OnnxFile::Shape& shape) {
  std::string dims;
  for (const auto& extent : shape) {
    const auto* number = std::get_if<int64_t>(&extent);
    dims += nested(1, number ? integer(1, *number) : nested(2, std::get<std::string>(extent)));
  }
  return nested(1, name) + nested(2, nested(1, integer(1, OnnxFile::float_type) + nested(2, dims)));
}

}  // namespace

void OnnxFile::input(const std::string& name, const Shape& shape) {
  graph_ += nested(graph_input, value_info(name, shape));
}
void OnnxFile::output(const std::string& name, const Shape& shape) {
  graph_ += nested(graph_output, value_info(name, shape));
}

std::string OnnxFile::node(const std::string& op, const std::vector<std::string>& inputs,
                           const Attributes& attributes, std::string name, int unused_results) {
  name = fresh(std::move(name));
  std::string bytes;
  for (const std::string& each : inputs) bytes += nested(node_input, each);
  bytes += nested(node_output, name) + nested(node_name, name) + nested(node_op, op);
  for (int i = 0; i < unused_results; ++i) bytes += nested(node_output, fresh(""));
  for (const auto& [key, value] : attributes) {
    bytes += nested(node_attribute,
                    nested(attribute_name, key) +
                        std::visit([](const auto& held) { return attribute(held); }, value));
  }
  graph_ += nested(graph_node, bytes);
  return name;
}

std::string OnnxFile::tensor(const at::Tensor& values, std::string name) {
  name = fresh(std::move(name));
  std::string bytes;
  for (const int64_t extent : values.sizes()) bytes += integer(tensor_dims, extent);
  bytes += integer(tensor_type, data_type(values.scalar_type())) + nested(tensor_name, name);
  graph_ += nested(graph_initializer, bytes + nested(tensor_bytes, bytes_of(compact_copy(values))));
  return name;
}

std::string OnnxFile::integers(const Integers& values) {
  return tensor(at::tensor(at::IntArrayRef(values), at::kLong));
}

void OnnxFile::write(const fs::path& path, const Metadata& metadata) const {
  std::string rest = integer(model_ir_version, 8) + nested(model_producer, "swav-train") +
                     nested(model_opset, integer(2, 17));
  for (const auto& [key, value] : metadata)
    rest += nested(model_metadata, nested(1, key) + nested(2, value));
  if (graph_.size() + rest.size() > INT32_MAX - 64) {
    throw InputError("{} would be over ONNX's limit of 2 GB; export a .safetensors file",
                     path.string());
  }
  AtomicFile file(path);
  file.write(rest);
  file.write(nested(model_graph, graph_ + nested(graph_name, "model")));
  file.commit();
}

std::string OnnxFile::fresh(std::string name) {
  return name.empty() ? fmt::format("_{}", names_++) : std::move(name);
}

}  // namespace swav::formats
