#pragma once

#include "model/model.h"
#include "tasks/detection/default_boxes.h"

namespace swav::tasks {

// The keys of the section `method` that shape SSD. An empty list is filled in for the crops' size.
struct SsdShape {
  std::vector<int64_t> extra_channels;
  std::vector<int64_t> extra_widths;
  bool has_norms = true;
  std::vector<double> box_sizes;
  std::vector<double> box_steps;
  std::vector<int64_t> box_ratios;

  void read(config::Section section);
  std::string yaml() const;
};

// The layers after the backbone, under the names of NVIDIA's SSD300 v1.1.
class SsdNetwork {
 public:
  // `shape` is for crops of `size`, and scales to the model's view. Throws InputError if its lists
  // do not fit one another.
  SsdNetwork(model::Model& model, SsdShape shape, int size, int64_t classes);

  const SsdShape& shape() const { return shape_; }
  int crop_size() const { return crop_size_; }
  const DefaultBoxes& defaults() const { return *defaults_; }
  const model::Kept& kept() const { return kept_; }

  // float32 offsets [images, 4, default boxes] and logits [images, 1 + classes, default boxes].
  std::array<nn::Value, 2> operator()(const nn::Value& map, nn::Pass& pass) const;

  // `boxes`, as corners in shares of the image, and `scores`, with the background's first.
  std::vector<model::Output> boxes_and_scores(const nn::Value& map, nn::Pass& pass) const;

 private:
  struct Layer {
    nn::Convolution convolution;
    std::optional<nn::Norm> norm;
  };

  void add_extra(const nn::Scope& scope, int64_t inputs, bool is_padded);

  SsdShape shape_;
  int crop_size_;
  int64_t logits_;  // for each default box
  std::vector<std::array<Layer, 2>> extras_;
  std::vector<nn::Convolution> offsets_;
  std::vector<nn::Convolution> confidences_;
  std::optional<DefaultBoxes> defaults_;
  model::Kept kept_;
};

}  // namespace swav::tasks
