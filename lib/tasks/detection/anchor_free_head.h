#pragma once

#include "tasks/detection/detector.h"
#include "tasks/detection/joining.h"

namespace swav::tasks {

// Each cell of a feature pyramid's finest map scores every class, and gives its distances to the
// sides of the object's box, as in FCOS (Tian et al., 2019) and TTFNet (Liu et al., 2020).
class AnchorFreeHead : public Detector {
 public:
  // In cells. Distances are to a box that is wider by this on every side, so that even the smallest
  // has the middle of a cell inside it.
  static constexpr double margin = 0.5;

  AnchorFreeHead(model::Model& model, const std::vector<dataset::Category>& categories,
                 int64_t width, bool has_class_sides, const image::DenseView& view,
                 Joining joining);

  struct Cells {
    int64_t classes;
    nn::Value logits;  // float32 [images, classes, rows, columns]
    nn::Value sides;   // the logarithms of the distances to the left, top, right and bottom
    // What each class adds to those, [images, 4 x classes, rows, columns]. Without it, a small
    // object on a large one gets the box that all the cells around it have. One class needs none.
    std::optional<nn::Value> class_sides;

    // [images, 4, rows, columns], for the int64 `labels` [images, 1, rows, columns].
    at::Tensor distances_for(const at::Tensor& labels) const;

    // The same for each cell's best class.
    nn::Value distances() const;
  };

  Cells operator()(const std::vector<nn::Value>& maps, nn::Pass& pass) const;

  std::optional<image::DenseView> dense_view() const override { return view_; }
  std::vector<image::Geometry> windows(const image::Image& image) const override;

  // [windows, 4 corners as shares of the window and then each class's score, rows, columns]
  at::Tensor outputs_for(const model::Features& features, nn::Pass& pass) const override;

  std::vector<model::Output> exported(const nn::Value& input,
                                      const model::Encoded<nn::Value>& features,
                                      nn::Pass& pass) const override;
  formats::Metadata metadata() const override;

 private:
  std::vector<eval::Detection> decode(std::span<const at::Tensor> window_outputs,
                                      const image::Image& image) const override;

  image::DenseView view_;
  Joining joining_;
  nn::FeaturePyramid pyramid_;
  nn::ConvNorm class_tower_;
  nn::ConvNorm box_tower_;
  nn::Convolution classes_;
  nn::Convolution sides_;
  std::optional<nn::Convolution> class_sides_;
};

}  // namespace swav::tasks
