#pragma once

#include <functional>
#include <vector>

#include "eval/task_head.h"
#include "image/geotiff.h"

// Applying a model to whole images of any size, for segmentation and detection.
namespace swav::eval {

// An image that has been through the model.
struct DenseImage {
  int64_t index = 0;
  image::Decoded source;
  std::vector<at::Tensor> outputs;  // [1, ...] for each window, on the device
};

// Where a dense head writes its predictions for one image. Without a folder it writes nothing.
struct OutputPaths {
  fs::path folder;
  fs::path stem;  // of its files, which is that image's alone
  std::string file_name;
  std::string id;  // COCO's, as JSON
  // The same by a category's name, if a COCO file gives them.
  std::shared_ptr<const std::map<std::string, std::string>> category_ids;
  image::Georeferencing place;

  std::string name(std::string_view kind, std::string_view extension) const;
  void write(std::string_view kind, std::string_view extension, std::string_view bytes) const;

  // Writes overlays/STEM.jpg, and returns a small copy.
  std::string show(const image::Image& overlay) const;
};

// The head of a task that predicts for places in an image.
class DenseHead : public TaskHead {
 public:
  using TaskHead::TaskHead;

  const DenseHead* dense() const override { return this; }

  // How much of an image's resolution it needs.
  virtual image::Detail detail() const { return {}; }

  // The size at which it sees a whole image. Without one it takes the model's size alone.
  virtual std::optional<image::DenseView> dense_view() const { return std::nullopt; }

  // The parts of an image that go through the model, each at the size at which it does.
  virtual std::vector<image::Geometry> windows(const image::Image& image) const = 0;

  // float32 [windows, ...], from the backbone's maps of windows of one size.
  virtual at::Tensor outputs_for(const std::vector<at::Tensor>& maps, nn::Pass& pass) const = 0;

  // The files that it writes for an image, by their paths from the folder.
  virtual std::vector<std::string> files_for(const OutputPaths& paths) const {
    return {paths.name("overlays", ".jpg")};
  }

  // The file for the JSON of all its predictions, if they have any.
  virtual std::string list_file() const { return {}; }

  // Several threads may call it at once.
  virtual Prediction predict_dense(const model::Model& model, const DenseImage& image,
                                   const OutputPaths& paths) const = 0;
};

// Makes what is wanted of an image, perhaps on one of several threads at once. It returns what is
// left to do with that in the images' order, on the calling thread. It may throw BrokenImage.
using Interpret = std::function<std::function<void()>(const DenseImage&)>;

// Deals the images out to the ranks in turn. The loader's workers decode them ahead, and a GPU
// takes windows of equal size in batches. After each turn, every rank calls any `after_round`.
// Throws Interrupted on a stop signal.
void for_each_dense(const Extractor& extractor, const DenseHead& head,
                    const dataset::ImageSet& images, const Interpret& interpret,
                    const std::function<void()>& after_round = {});

}  // namespace swav::eval
