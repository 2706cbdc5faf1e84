#pragma once

#include <string>

#include "base/json.h"
#include "model/model.h"

// Exporting a model that is on the CPU, with its head if it has one.
namespace swav::commands {

struct Network {
  nn::Graph graph;
  model::Output features;
  std::vector<model::Output> outputs;  // the head's, or else the features

  model::Preprocessing preprocessing;
  std::optional<image::DenseView> dense_view;  // a segmenter's, in place of that view
  bool takes_any_size = true;

  explicit Network(const model::Model& model);

  // Both of those, as the fields of the wheel's Preprocess.
  Json record() const;
};

// It takes float32 NCHW images of any size: pixels from 0 to 1, or bands in their own units. The
// caller claims the file.
void export_onnx(const model::Model& model, const fs::path& path);

// A folder that timm loads, with a model card. Of heads it takes only a linear classifier.
void export_hub_folder(const model::Model& model, const fs::path& folder);

// Those of the weights that `model` has, as `.safetensors` or `.pth` under that library's names.
// `model` is their outline on the meta device, and `overrides` is from the user's flags.
void export_tensors(weights::Weights weights, const model::Model& model,
                    const model::Overrides& overrides, const fs::path& path,
                    weights::Library library = {});

// For swav_train.load: writes the graph's tensors as a PyTorch file, and returns the rest as JSON.
std::string export_graph(const model::Model& model, const fs::path& file);

}  // namespace swav::commands
