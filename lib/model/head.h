#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "model/options.h"

namespace swav::model {

// One result of an exported model.
struct Output {
  static constexpr int64_t any = -1;    // the input's own extent
  static constexpr int64_t cells = -2;  // as many as a map has for that input

  std::string name;
  nn::Value value;
  std::vector<int64_t> shape;  // of one image's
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

  // The features that scores() takes: the backbone's pooled ones, and after them as many columns
  // as it pools from the maps itself.
  virtual int64_t pooled_columns() const { return 0; }
  virtual at::Tensor pool(const Features& features, nn::Pass& /*pass*/) const {
    return features.pooled.flatten(1);
  }

  // What [images, features] are compared by: float32 rows of unit length.
  virtual nn::Value embed(const nn::Value& features, nn::Pass& /*pass*/) const {
    return unit_length(features);
  }

  // float32 [images, outputs]: cosines for clusters, and logits for this rank's share of classes.
  virtual nn::Value scores(const nn::Value& features, nn::Pass& pass) const {
    return embed(features, pass);
  }

  // What an export gives for the `input` that has these features and maps: by default the logits,
  // or the embedding if there are no classes.
  virtual std::vector<Output> exported(const nn::Value& input, const Encoded<nn::Value>& features,
                                       nn::Pass& pass) const;

  // The ranks that share the classes out, on the device.
  virtual const dist::Group& holders() const { return dist::alone(); }

  // How it sees an image, as in "at 45% of its size", if not by the model's view.
  virtual std::string own_view() const { return {}; }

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
  ProjectionHead(const nn::Scope& root, const Options& options, int64_t features);

  // From [rows, features] to float32 [rows, feature_dim] of unit length.
  nn::Value of_rows(nn::Value x, nn::Pass& pass) const;

  // The same for [images, crops, features].
  at::Tensor operator()(const at::Tensor& features, nn::Pass& pass) const {
    return of_rows(features.flatten(0, 1), pass)
        .tensor()
        .unflatten(0, features.sizes().slice(0, 2));
  }

 private:
  std::optional<nn::Linear> hidden_;
  std::optional<nn::Norm> norm_;
  std::optional<nn::Linear> output_;
};

// A projection head, and the prototypes of any clusters that its embeddings are assigned to.
class PrototypeHead : public Head {
 public:
  struct Prototypes {
    std::string name;
    int64_t count;
    bool is_learned = true;
  };

  PrototypeHead(const nn::Scope& root, const Options& options, int64_t features,
                const std::vector<Prototypes>& sets = {});

  nn::Value embed(const nn::Value& features, nn::Pass& pass) const override {
    return projection.of_rows(features, pass);
  }

  // DeepCluster-v2 has several sets, of which the first will do.
  nn::Value scores(const nn::Value& features, nn::Pass& pass) const override {
    return matmul(embed(features, pass), nn::unit_length(prototypes.at(0)).t());
  }

  ProjectionHead projection;
  std::vector<at::Tensor> prototypes;  // [count, feature_dim] for each set
};

}  // namespace swav::model
