#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "model/model.h"

// The heads of the classification task.
namespace swav::methods {

// The true class's cosine becomes cos(m1 θ + m2) − m3.
struct Margin {
  double m1 = 1;
  double m2 = 0;
  double m3 = 0;
};

// The keys of the section `method` that shape the head.
struct ClassifierOptions {
  enum class Kind { linear, arcface, cosface };

  Kind kind = Kind::linear;
  double label_smoothing = 0;
  std::optional<double> classifier_std;
  Margin margin;
  double scale = 64;
  double sample_classes = 1;

  // `head` is the value of method.head.
  void read(config::Section section, std::string_view head);
};

class Classifier : public model::Head {
 public:
  using Head::Head;

  // The mean loss of this rank's float32 [images, crops, features], given each image's label.
  virtual at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t step,
                          model::Pass& pass) const = 0;

  std::vector<std::string> columns() const override { return {"class", "probability"}; }
  std::vector<model::Prediction> predict(const at::Tensor& features,
                                         model::Pass& pass) const override;

  formats::Metadata metadata() const override {
    return outputs.has_names ? model::encode_classes(outputs.classes) : formats::Metadata();
  }
};

// Attaches torchvision's `fc`, of which every rank has all; or else a projection head and
// `class_centres` that are sharded over `ranks`. `hosts` are the same ranks on the CPU.
const Classifier* attach_classifier(model::Model& model, const ClassifierOptions& options,
                                    model::Head::Outputs outputs, uint64_t seed = 0,
                                    const dist::Group& ranks = dist::alone(),
                                    const dist::Group& hosts = dist::alone());

// The classes of a step under Partial FC, sorted: those among `labels`, and random others until
// there are `share` of them all. They do not depend on the number of ranks.
std::vector<int64_t> sample_classes(std::span<const int64_t> labels, int64_t classes, double share,
                                    uint64_t seed, int64_t step);

}  // namespace swav::methods
