#pragma once

#include "eval/evaluator.h"

// All that the commands know of a head that was trained with labels. lib/tasks has the heads.
namespace swav::eval {

// Where a task's images and their labels or annotations are.
struct LabelledImages {
  fs::path images;
  std::optional<fs::path> annotations;  // masks or boxes, unless they lie beside the images
  image::Reading reading;
  fs::path listing;          // as for ImageSet::open()
  std::string normal_class;  // for an anomaly detector, if it has no usual name
};

// The scores of what a detector reports in an image.
struct Findings {
  std::vector<double> right;  // Without ground truth, all are.
  std::vector<double> wrong;
  int64_t true_count = 0;  // of what there is to find
};

// What a head predicts for one image.
struct Prediction {
  std::vector<std::string> cells;  // one for each of its columns
  std::string caption;
  double certainty = 0;  // only for ranking the images
  std::string picture;   // a small JPEG of it, if the image alone would not show it
  std::string json;      // its part of a list over all images
  std::string truth;     // a picture of the ground truth, like the other
  Findings findings;
};

class DenseHead;

class TaskHead : public model::Head {
 public:
  // `task` is the value of method.head. A classifier stores none.
  TaskHead(std::string task, Outputs head_outputs)
      : Head(std::move(head_outputs)), task_(std::move(task)) {}

  bool is_classifier() const { return task_.empty(); }

  // Null unless it predicts for places in an image, in place of predict().
  virtual const DenseHead* dense() const { return nullptr; }

  // Those of predictions.csv, after `path`.
  virtual std::vector<std::string> columns() const { return outputs.classes; }
  virtual std::vector<Prediction> predict(const at::Tensor& /*features*/,
                                          nn::Pass& /*pass*/) const {
    return {};
  }

  // Whether it is a classifier that can score each cell of a map too, and those float32 logits,
  // [images, classes, rows, columns].
  virtual bool has_evidence() const { return false; }
  virtual at::Tensor evidence(const model::Features& /*features*/, nn::Pass& /*pass*/) const {
    return {};
  }

  // For each class, a score that its cells often reach in images of other classes too, and that is
  // therefore no evidence for it. Empty if that is unknown.
  virtual std::vector<double> evidence_floors() const { return {}; }

  // For a held-out set with this head's classes. Throws InputError.
  virtual std::unique_ptr<Evaluator> evaluator(const LabelledImages& data) const = 0;

  formats::Metadata metadata() const override {
    formats::Metadata stored;
    if (outputs.has_names) weights::keys::classes.set(stored, outputs.classes);
    if (!is_classifier()) weights::keys::task.set(stored, task_);
    return stored;
  }

 private:
  std::string task_;
};

// Null if the model has no head that was trained with labels.
inline const TaskHead* task_head(const model::Model& model) {
  return dynamic_cast<const TaskHead*>(model.head.get());
}

}  // namespace swav::eval
