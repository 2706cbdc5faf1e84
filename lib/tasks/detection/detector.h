#pragma once

#include "eval/dense.h"
#include "eval/metrics/coco.h"

namespace swav::tasks {

// A head that predicts, draws and scores boxes. Each kind has its own way to find them.
class Detector : public eval::DenseHead {
 public:
  Detector(std::string head, std::vector<dataset::Category> categories);

  // Those that metadata() has stored.
  static std::vector<dataset::Category> stored_categories(const weights::Weights& weights);

  std::string list_file() const override { return "detections.json"; }
  std::vector<std::string> columns() const override { return {"objects"}; }
  std::optional<eval::ScoreScale> scale() const override;
  std::optional<eval::Truth> find_truth(const eval::LabelledImages& data) const override;
  eval::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                 const eval::OutputPaths& paths) const override {
    return predict_beside(model, image, paths, std::nullopt);
  }
  formats::Metadata metadata() const override;
  std::unique_ptr<eval::Evaluator> evaluator(const eval::LabelledImages& data) const override;

 private:
  // From finite outputs on the CPU: the boxes as shares of the image, the best first.
  virtual std::vector<eval::Detection> decode(std::span<const at::Tensor> window_outputs,
                                              const image::Image& image) const = 0;

  // In the image's own pixels, rounded as detections.json has them. Nothing if the outputs are not
  // finite.
  std::optional<std::vector<eval::Detection>> detect(const eval::DenseImage& image) const;

  eval::Prediction predict_beside(const model::Model& model, const eval::DenseImage& image,
                                  const eval::OutputPaths& paths,
                                  const std::optional<std::vector<dataset::Box>>& truth) const;

  dataset::ImageSet open_boxes(const eval::LabelledImages& data) const;
  eval::Metrics score(const eval::Extractor& extractor, const dataset::ImageSet& images) const;

  std::vector<dataset::Category> categories_;
};

}  // namespace swav::tasks
