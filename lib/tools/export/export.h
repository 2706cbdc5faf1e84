#pragma once

#include <string>

#include "model/model.h"

// Ways for a model on the CPU to leave the program, with its head if it has one.
namespace swav::tools {

struct Network {
  model::Graph graph;
  model::Graph::Output features;
  std::vector<model::Graph::Output> outputs;  // the head's, or else the features

  std::string dense_view;  // as a segmenter's metadata has it, if the graph takes any size

  explicit Network(const model::Model& model);
};

// It takes float32 NCHW pixels from 0 to 1, or bands in their own units.
void export_onnx(const model::Model& model, const fs::path& path);

// A folder that timm loads, with a model card. Of heads it takes only a linear classifier.
void export_hub_folder(const model::Model& model, const fs::path& folder);

// For swav_train.load: writes the graph's tensors as a PyTorch file, and returns the rest as JSON.
std::string export_graph(const model::Model& model, const fs::path& file);

}  // namespace swav::tools
