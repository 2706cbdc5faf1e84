#pragma once

#include <string>

#include "base/json.h"
#include "model/model.h"

// Ways for a model on the CPU to leave the program, with its head if it has one.
namespace swav::tools {

struct Network {
  model::Graph graph;
  model::Graph::Output features;
  std::vector<model::Graph::Output> outputs;  // the head's, or else the features

  model::Preprocessing preprocessing;
  std::optional<image::DenseView> dense_view;  // a segmenter's, in place of that view

  explicit Network(const model::Model& model);

  // Both of those, as the fields of the wheel's Preprocess.
  Json record() const;
};

// It takes float32 NCHW images of any size: pixels from 0 to 1, or bands in their own units.
void export_onnx(const model::Model& model, const fs::path& path);

// A folder that timm loads, with a model card. Of heads it takes only a linear classifier.
void export_hub_folder(const model::Model& model, const fs::path& folder);

// For swav_train.load: writes the graph's tensors as a PyTorch file, and returns the rest as JSON.
std::string export_graph(const model::Model& model, const fs::path& file);

}  // namespace swav::tools
