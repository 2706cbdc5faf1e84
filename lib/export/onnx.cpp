// Each operation of an nn::Graph as ONNX's nodes.

#include <numbers>

#include <ATen/ops/full.h>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "export/onnx_resize.h"
#include "formats/onnx_file.h"

namespace swav::commands {
namespace {

using formats::OnnxFile;
using Integers = OnnxFile::Integers;

// One step on its way into the file.
struct Lowering {
  OnnxFile& file;
  const nn::Graph::Step& step;
  std::vector<std::string> in;  // the names of its inputs there

  template <typename T = int64_t>
  T get(const std::string& attribute) const {
    return std::get<T>(step.attributes.at(attribute));
  }

  Integers twice(const std::string& attribute) const { return {get(attribute), get(attribute)}; }

  std::string operator()(const std::string& op, const std::vector<std::string>& inputs,
                         const OnnxFile::Attributes& attributes = {}) const {
    return file.node(op, inputs, attributes);
  }

  std::string number(double value) const { return file.tensor(at::full({}, value, at::kFloat)); }
  std::string reshape(const std::string& x, const Integers& shape) const {
    return (*this)("Reshape", {x, file.integers(shape)});
  }
  std::string permute(const std::string& x, const Integers& dims) const {
    return (*this)("Transpose", {x}, {{"perm", dims}});
  }
};

std::string lower_group_norm(const Lowering& l) {
  const auto each_group = [&](double value) {
    return l.file.tensor(at::full({l.get("groups")}, value, at::kFloat));
  };
  std::string x = l("InstanceNormalization",
                    {l.reshape(l.in[0], {0, l.get("groups"), -1}), each_group(1), each_group(0)});
  x = l("Reshape", {x, l("Shape", {l.in[0]})});
  return l("Add", {l("Mul", {x, l.reshape(l.in[1], {-1, 1, 1})}), l.reshape(l.in[2], {-1, 1, 1})});
}

std::string lower_gelu(const Lowering& l) {
  const std::string erf = l("Erf", {l("Div", {l.in[0], l.number(std::numbers::sqrt2)})});
  return l("Mul", {l("Mul", {l.in[0], l("Add", {erf, l.number(1)})}), l.number(0.5)});
}

std::string lower_tanh_gelu(const Lowering& l) {
  const OnnxValue x{&l.file, l.in[0]};
  const OnnxValue inner = (x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi);
  return (x * (inner.with("Tanh") + 1) * 0.5).name;
}

std::string lower_pad_same(const Lowering& l) {
  const int64_t half = l.get("kernel") / 2;
  const std::string odd = l("Mod", {l("Shape", l.in, {{"start", 2}}), l.file.integers({2})});
  const std::string pads = l("Concat",
                             {l.file.integers({0, 0}), l("Add", {odd, l.file.integers({half - 1})}),
                              l.file.integers({0, 0, half, half})},
                             {{"axis", 0}});
  return l("Pad", {l.in[0], pads});
}

std::string lower_attention(const Lowering& l) {
  const std::string qkv = l.reshape(l.in[0], {0, 0, 3, l.get("heads"), -1});
  const auto part = [&](int64_t which, const Integers& dims) {
    return l.permute(
        l("Gather", {qkv, l.file.tensor(at::full({}, which, at::kLong))}, {{"axis", 2}}), dims);
  };
  const std::string queries = l("Mul", {part(0, {0, 2, 1, 3}), l.number(l.get<double>("scale"))});
  const std::string shares = l("Softmax", {l("MatMul", {queries, part(1, {0, 2, 3, 1})})});
  return l.reshape(l.permute(l("MatMul", {shares, part(2, {0, 2, 1, 3})}), {0, 2, 1, 3}),
                   {0, 0, -1});
}

std::string lower_prepend(const Lowering& l) {
  const std::string shape =
      l("Concat", {l("Shape", {l.in[1]}, {{"end", 1}}), l.file.integers({1, 1})}, {{"axis", 0}});
  return l("Concat", {l("Expand", {l.in[0], shape}), l.in[1]}, {{"axis", 1}});
}

std::string lower_slice(const Lowering& l, int64_t start, int64_t end) {
  return l("Slice", {l.in[0], l.file.integers({start}), l.file.integers({end}),
                     l.file.integers({l.get("dim")})});
}

std::string lower_resize(const Lowering& l) {
  const std::string sizes =
      l("Concat", {l("Shape", {l.in[0]}, {{"end", 2}}), l("Shape", {l.in[1]}, {{"start", 2}})},
        {{"axis", 0}});
  return l("Resize", {l.in[0], "", "", sizes},
           {{"mode", "linear"},
            {"coordinate_transformation_mode",
             l.get("align_corners") != 0 ? "align_corners" : "half_pixel"}});
}

std::string lower_resize_positions(const Lowering& l) {
  return resize_positions(
             {{&l.file, l.in[0]}, l.get("grid"), l.get<double>("offset"), l.get("antialias") != 0},
             {&l.file, l.in[1]})
      .name;
}

std::string lower_mean_of_largest(const Lowering& l) {
  const OnnxFile::Attributes last = {{"axes", Integers{-1}}};
  if (l.get("count") == 1) return l("ReduceMax", l.in, last);
  const std::string largest = l.file.node("TopK", {l.in[0], l.file.integers({l.get("count")})}, {},
                                          "", /*unused_results=*/1);
  return l("ReduceMean", {largest}, last);
}

std::string lower_cell_middles(const Lowering& l) {
  const auto along = [&](int64_t dim, const Integers& shape) {
    const OnnxValue count = OnnxValue{&l.file, l.in[0]}.extent(dim);
    return ((count.count_up() + 0.5) / count).reshape(shape);
  };
  const OnnxValue across = along(3, {1, 1, 1, -1});
  const OnnxValue down = along(2, {1, 1, -1, 1});
  return l("Concat", {(across + down * 0).name, (down + across * 0).name}, {{"axis", 1}});
}

std::string lower_round_to_bytes(const Lowering& l) {
  const std::string scale = l.number(l.get<double>("scale"));
  const std::string zero = l.file.tensor(at::full({}, l.get("zero"), at::kByte));
  return l("DequantizeLinear", {l("QuantizeLinear", {l.in[0], scale, zero}), scale, zero});
}

std::string lower(const Lowering& l) {
  static const std::map<std::string, std::string> same = {
      {"add", "Add"},         {"sub", "Sub"},
      {"mul", "Mul"},         {"div", "Div"},
      {"matmul", "MatMul"},   {"relu", "Relu"},
      {"exp", "Exp"},         {"sqrt", "Sqrt"},
      {"sigmoid", "Sigmoid"}, {"hard_swish", "HardSwish"},
  };
  static const std::map<std::string, std::string (*)(const Lowering&)> longer = {
      {"attention", lower_attention},
      {"cell_middles", lower_cell_middles},
      {"gelu", lower_gelu},
      {"group_norm", lower_group_norm},
      {"mean_of_largest", lower_mean_of_largest},
      {"pad_same", lower_pad_same},
      {"prepend", lower_prepend},
      {"resize", lower_resize},
      {"resize_positions", lower_resize_positions},
      {"round_to_bytes", lower_round_to_bytes},
      {"tanh_gelu", lower_tanh_gelu},
  };
  const std::string& op = l.step.op;
  if (longer.contains(op)) return longer.at(op)(l);
  if (op.starts_with("batch_norm"))
    return l("BatchNormalization", l.in, {{"epsilon", l.get<double>("eps")}});
  if (op == "silu") return l("Mul", {l.in[0], l("Sigmoid", l.in)});
  if (op == "hard_sigmoid") return l("HardSigmoid", l.in, {{"alpha", 1.0 / 6}});
  if (op == "mean") return l("ReduceMean", l.in, {{"axes", Integers{l.get("dim")}}});
  if (op == "conv2d")
    return l("Conv", l.in,
             {{"strides", l.twice("stride")},
              {"dilations", l.twice("dilation")},
              {"group", l.get("groups")},
              {"pads", Integers(4, l.get("padding"))}});
  if (op == "cat") return l("Concat", l.in, {{"axis", l.get("dim")}});
  if (op == "dequantise") return l("DequantizeLinear", l.in, {{"axis", l.get("dim")}});
  if (op == "softmax") return l("Softmax", l.in, {{"axis", l.get("dim")}});
  if (op == "average") return l("Flatten", {l("GlobalAveragePool", l.in)});
  if (op == "layer_norm") return l("LayerNormalization", l.in, {{"epsilon", l.get<double>("eps")}});
  if (op == "linear")
    return l("Add", {l("MatMul", {l.in[0], l.permute(l.in[1], {1, 0})}), l.in[2]});
  if (op == "narrow") return lower_slice(l, l.get("start"), l.get("start") + l.get("length"));
  if (op == "skip") return lower_slice(l, l.get("count"), INT64_MAX);
  if (op == "permute") return l.permute(l.in[0], l.get<Integers>("dims"));
  if (op == "reshape") return l.reshape(l.in[0], l.get<Integers>("shape"));
  if (op == "reshape_as") return l("Reshape", {l.in[0], l("Shape", {l.in[1]})});
  if (op == "max_pool")
    return l(
        "MaxPool", l.in,
        {{"kernel_shape", Integers{3, 3}}, {"strides", Integers{2, 2}}, {"pads", Integers(4, 1)}});
  if (op == "length")
    return l("Max", {l("ReduceL2", l.in, {{"axes", Integers{-1}}}), l.number(1e-12)});
  return l(same.at(op), l.in);
}

// From one band to the chosen windows of it. What marks missing data stays as it is.
OnnxValue split_into_windows(const OnnxValue& pixels, const image::Reading& reading) {
  if (reading.windows.empty()) return pixels;
  std::vector<std::string> bands;
  for (const int64_t band : reading.chosen()) {
    const auto [level, width] = reading.windows.at(band);
    bands.push_back(pixels.at_least(level - width / 2).at_most(level + width / 2).name);
  }
  OnnxValue all{pixels.file, pixels.file->node("Concat", bands, {{"axis", int64_t{1}}})};
  if (!reading.no_data) return all;
  return pixels.with("Equal", {pixels.number(*reading.no_data).name})
      .with("Where", {pixels.name, all.name});
}

// A program may resize its images itself, and these keys tell it a way that the graph leaves as it
// is: a center crop then has the margin that the graph cuts off, and a segmenter's zoom is 1.
formats::Metadata input_metadata(const Network& network) {
  const model::Preprocessing& own = network.preprocessing;
  formats::Metadata metadata = {{"preprocessing", json_text(network.record())},
                                {"image_size", std::to_string(own.view.resize)},
                                {"resize", std::to_string(own.view.resize)}};
  if (own.view.is_whole() && !network.dense_view) metadata["stretch"] = "true";
  if (network.dense_view) metadata["dense_view"] = "1 0 0 0";
  if (!own.reading.is_rgb())
    metadata["channels"] = own.reading.windows.empty() ? json_text(own.reading.chosen()) : "[0]";
  return metadata;
}

}  // namespace

void export_onnx(const model::Model& model, const fs::path& path) {
  Network network(model);
  std::set<nn::Graph::Name> results;
  for (const model::Output& output : network.outputs) results.insert(output.value.name());
  network.graph.prune(results);
  OnnxFile file;
  const image::Reading& reading = model.spec.reading;
  const int64_t channels = reading.windows.empty() ? reading.channel_count() : 1;
  const OnnxFile::Shape of_input = {"batch", channels, "height", "width"};
  const OnnxValue pixels{&file, "pixels"};
  file.input(pixels.name, of_input);
  std::map<std::string, std::string> names = {
      {nn::Graph::input,
       preprocess(split_into_windows(pixels, reading), network.preprocessing, network.dense_view)
           .name}};
  for (const auto& [name, tensor] : network.graph.tensors())
    names[name] = file.tensor(tensor, name);
  for (const nn::Graph::Step& step : network.graph.steps()) {
    Lowering lowering{file, step};
    for (const std::string& input : step.inputs) lowering.in.push_back(names.at(input));
    // A mask has the size of the image as it was given.
    if (step.op == "resize" && step.inputs[1] == nn::Graph::input) lowering.in[1] = pixels.name;
    names[step.result] = lower(lowering);
  }
  for (const model::Output& output : network.outputs) {
    OnnxFile::Shape shape = {"batch"};
    for (const int64_t extent : output.shape) {
      shape.push_back(extent == model::Output::any ? of_input.at(shape.size()) : extent);
      if (extent == model::Output::cells) shape.back() = "cells";
    }
    file.output(file.node("Identity", {names.at(output.value.name())}, {}, output.name), shape);
  }
  formats::Metadata metadata = input_metadata(network);
  if (model.head && !model.head->outputs.classes.empty() && model.head->outputs.has_names)
    metadata["classes"] = json_text(model.head->outputs.classes, {.is_ascii = true});
  file.write(path, metadata);
}

}  // namespace swav::commands
