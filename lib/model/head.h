#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "image/view.h"
#include "model/layers.h"
#include "model/options.h"

namespace swav::model {

// `x` with its last dimension scaled to unit length.
at::Tensor unit_length(const at::Tensor& x);

// For weights' metadata: a percent-encoded name a line. Nothing if they would not fit a header.
formats::Metadata encode_classes(const std::vector<std::string>& names);
std::vector<std::string> decode_classes(const formats::Metadata& metadata);

// What a head says of one image.
struct Prediction {
  std::vector<std::string> cells;  // one for each of its columns
  std::string caption;
  double certainty = 0;  // It only orders images.
  std::string picture;   // a small JPEG of it, if the image alone would not show it
  std::string json;      // its part of a list over all images
};

// The layers over a backbone's features, as far as the users of a model need to know them.
class Head {
 public:
  struct Outputs {
    int64_t embedding = 0;             // the length of a projection head's output; 0 without one
    int64_t clusters = 0;              // that it assigns images to
    std::vector<std::string> classes;  // that it tells apart
    bool has_names = true;             // or else the classes are known by their numbers
  };

  explicit Head(Outputs head_outputs) : outputs(std::move(head_outputs)) {}
  virtual ~Head() = default;

  // What [images, features] are compared by: float32 rows of unit length.
  virtual at::Tensor embed(const at::Tensor& features, Pass& pass) const = 0;

  // float32 [images, outputs]: cosines for clusters, and logits for this rank's share of classes.
  virtual at::Tensor scores(const at::Tensor& features, Pass& pass) const = 0;

  // What it gives in a program of the user's.
  virtual std::vector<Graph::Output> describe(Graph& graph,
                                              const Graph::Features& features) const = 0;

  // Those of predictions.csv, after `path`. None unless it was trained with labels.
  virtual std::vector<std::string> columns() const { return {}; }
  virtual std::vector<Prediction> predict(const at::Tensor& /*features*/, Pass& /*pass*/) const {
    return {};
  }

  // Whether it answers for places in an image, and so predict() has nothing to say.
  virtual bool is_dense() const { return false; }

  // A segmenter has one in place of the model's view.
  virtual std::optional<image::DenseView> dense_view() const { return std::nullopt; }

  // The ranks that share the classes out, on the device.
  virtual const dist::Group& holders() const { return dist::alone(); }

  // What a reader of the weights needs to know of it.
  virtual formats::Metadata metadata() const { return {}; }

  // How many images to ask for the scores of at once, to keep them within 256 MB.
  int64_t images_at_once() const {
    return std::max<int64_t>((int64_t{64} << 20) / (outputs.clusters + std::ssize(outputs.classes)),
                             1);
  }

  const Outputs outputs;
};

// Linear, batch norm, ReLU, linear; named `projection_head.N` by place, as in the original SwAV.
class ProjectionHead {
 public:
  ProjectionHead(const Scope& root, const Options& options, int64_t features);

  // From [images, crops, features] to float32 [images, crops, feature_dim] of unit length.
  at::Tensor operator()(const at::Tensor& features, Pass& pass) const;
  Graph::Value describe(Graph& graph, Graph::Value x) const;

 private:
  std::optional<Linear> hidden_;
  std::optional<Norm> norm_;
  std::optional<Linear> output_;
};

// A projection head, and the prototypes of any clusters that its embeddings are assigned to.
class PrototypeHead : public Head {
 public:
  struct Prototypes {
    std::string name;
    int64_t count;
    bool is_learned = true;
  };

  PrototypeHead(const Scope& root, const Options& options, int64_t features,
                const std::vector<Prototypes>& sets = {});

  at::Tensor embed(const at::Tensor& features, Pass& pass) const override {
    return projection(features.unsqueeze(1), pass).squeeze(1);
  }

  // DeepCluster-v2 has several sets, of which the first will do.
  at::Tensor scores(const at::Tensor& features, Pass& pass) const override {
    return embed(features, pass).mm(unit_length(prototypes.at(0)).t());
  }

  std::vector<Graph::Output> describe(Graph& graph,
                                      const Graph::Features& features) const override {
    return {{"embedding", projection.describe(graph, features.pooled), {outputs.embedding}}};
  }

  ProjectionHead projection;
  std::vector<at::Tensor> prototypes;  // [count, feature_dim] for each set
};

}  // namespace swav::model
