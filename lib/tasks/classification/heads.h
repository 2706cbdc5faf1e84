#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "eval/task_head.h"

// The heads of the classification task.
namespace swav::tasks {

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

class Classifier : public eval::TaskHead {
 public:
  explicit Classifier(Outputs head_outputs) : TaskHead("", std::move(head_outputs)) {}

  std::vector<std::string> columns() const override { return {"class", "probability"}; }
  std::vector<eval::Prediction> predict(const at::Tensor& features, nn::Pass& pass) const override;

  // Without class names, it takes the set's classes in sorted order.
  std::unique_ptr<eval::Evaluator> evaluator(const eval::LabelledImages& data) const override;
};

class TrainableClassifier : public Classifier {
 public:
  using Classifier::Classifier;

  // The mean loss of this rank's float32 [images, crops, features], given each image's label.
  virtual at::Tensor loss(const at::Tensor& features, std::span<const int64_t> labels, int64_t step,
                          nn::Pass& pass) const = 0;
};

// Attaches torchvision's `fc`, of which every rank has all; or else a projection head and
// `class_centres` that are sharded over `ranks`. `hosts` are the same ranks on the CPU.
const TrainableClassifier* attach_classifier(model::Model& model, const ClassifierOptions& options,
                                             model::Head::Outputs outputs, uint64_t seed = 0,
                                             const dist::Group& ranks = dist::alone(),
                                             const dist::Group& hosts = dist::alone());

void recognise_classifier(const weights::Weights& weights, model::Model& model);

// The classes of a step under Partial FC, sorted: those among `labels`, and random others until
// there are `share` of them all. They do not depend on the number of ranks.
std::vector<int64_t> sample_classes(std::span<const int64_t> labels, int64_t classes, double share,
                                    uint64_t seed, int64_t step);

}  // namespace swav::tasks
