#pragma once

#include "tasks/validation.h"

// What the tasks share whose targets are columns of a table, in which any cell may be empty.
namespace swav::tasks {

// A linear layer with an output for each column.
class ColumnHead : public eval::TaskHead {
 public:
  ColumnHead(model::Model& model, std::string task, std::string_view module,
             std::vector<std::string> names);

  nn::Value scores(const nn::Value& features, nn::Pass& /*pass*/) const override {
    return layer(features);
  }

  // Summed over [images, crops, columns]. A target is NaN where `is_unknown`.
  virtual at::Tensor summed_loss(const at::Tensor& features, const at::Tensor& targets,
                                 const at::Tensor& is_unknown) const = 0;

  const nn::OutputLayer layer;
};

// Trains such a head on the mean loss of the known targets.
class ColumnMethod : public methods::Method {
 public:
  ColumnMethod(std::unique_ptr<ColumnHead> head, const Context& context);

  at::Tensor loss(const model::Features& features, const Step& step) override;

  const ColumnHead& head() const { return head_; }

 private:
  const dist::Group& ranks_;
  const ColumnHead& head_;
};

// On the CPU of every rank, float64 [readable images, columns].
struct ScoredColumns {
  at::Tensor scores;
  at::Tensor truth;
};
ScoredColumns score_columns(const eval::Extractor& extractor, const dataset::ImageSet& images);

}  // namespace swav::tasks
