#pragma once

#include <functional>
#include <span>
#include <vector>

#include "eval/extractor.h"

// Applying a model to whole images of any size, for segmentation and detection.
namespace swav::eval {

// What a dense head needs of an image, and how it computes.
class DenseModel {
 public:
  virtual ~DenseModel() = default;

  virtual image::Detail detail() const = 0;

  // The parts of an image that go through the model, each at the size at which it does.
  virtual std::vector<image::Geometry> windows(const model::Model& model,
                                               const image::Image& image) const = 0;

  // float32 [windows, ...], from the backbone's maps of windows of one size.
  virtual at::Tensor outputs_for(const std::vector<at::Tensor>& maps, model::Pass& pass) const = 0;
};

// An image that has been through the model.
struct DenseImage {
  int64_t index = 0;
  image::Decoded source;
  std::vector<at::Tensor> outputs;  // [1, ...] for each window, on the device
};

// Makes what is wanted of an image, perhaps on one of several threads at once. It returns what is
// left to do with that in the images' order, on the calling thread. It may throw BrokenImage.
using Interpret = std::function<std::function<void()>(const DenseImage&)>;

// Deals the images out to the ranks in turn. The loader's workers decode them ahead, and a GPU
// takes windows of equal size in batches. After each turn, every rank calls any `after_round`.
// Throws Interrupted on a stop signal.
void for_each_dense(const Extractor& extractor, const DenseModel& head,
                    const dataset::ImageSet& images, const Interpret& interpret,
                    const std::function<void()>& after_round = {});

}  // namespace swav::eval
