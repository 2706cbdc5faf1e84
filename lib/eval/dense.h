#pragma once

#include <functional>
#include <vector>

#include "eval/task_head.h"
#include "image/geotiff.h"

// Applying a model to whole images of any size, for the tasks that predict for places in them.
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

  // Writes KIND/STEM.jpg, and returns a small copy.
  std::string show(const image::Image& overlay, std::string_view kind = "overlays") const;

  // Writes heatmaps/STEM.png at the image's size, from [1, 1, rows, columns] in which 1 is the
  // threshold, and shows that on the image.
  std::string show_heat(const at::Tensor& map, image::Image picture) const;
};

// The scores of a head's findings, for a page.
struct ScoreScale {
  double threshold;  // that it applies
  double most;
  std::string noun;  // for what it finds, with a plural in -s
};

// The ground truth of a set of images, for the page of predictions.
struct Truth {
  dataset::ImageSet images;  // whole ones, with their targets or labels

  // In place of DenseHead::predict_dense(), for that image of these. It also draws the ground
  // truth, and ranks the image by its mistakes.
  std::function<Prediction(const model::Model&, const DenseImage&, const OutputPaths&,
                           int64_t image)>
      predict;
};

// What is computed from the backbone's maps of an image.
class DenseReader {
 public:
  virtual ~DenseReader() = default;

  // How much of an image's resolution it needs.
  virtual image::Detail detail() const = 0;

  // The parts of an image that go through the model, each at the size at which it does.
  virtual std::vector<image::Geometry> windows(const image::Image& image) const = 0;

  // float32 [windows, ...], from the backbone's features and maps of windows of one size.
  virtual at::Tensor outputs_for(const model::Features& features, nn::Pass& pass) const = 0;
};

// The head of a task that predicts for places in an image.
class DenseHead : public TaskHead, public DenseReader {
 public:
  using TaskHead::TaskHead;

  const DenseHead* dense() const override { return this; }
  image::Detail detail() const override { return {}; }

  // The size at which it sees a whole image. Without one it takes the model's size alone.
  virtual std::optional<image::DenseView> dense_view() const { return std::nullopt; }
  std::string own_view() const override;

  // The files that it writes for an image, by their paths from the folder.
  virtual std::vector<std::string> files_for(const OutputPaths& paths) const {
    return {paths.name("overlays", ".jpg")};
  }

  // The file for the JSON of all its predictions, if they have any.
  virtual std::string list_file() const { return {}; }

  // Nothing if its predictions have no findings.
  virtual std::optional<ScoreScale> scale() const { return std::nullopt; }

  // Whether its overlays show heat maps, in place of classes.
  virtual bool draws_heat() const { return false; }

  // Nothing if `data` shows no sign of any. Throws InputError if what it has cannot be used.
  virtual std::optional<Truth> find_truth(const LabelledImages& /*data*/) const {
    return std::nullopt;
  }

  // Several threads may call it at once.
  virtual Prediction predict_dense(const model::Model& model, const DenseImage& image,
                                   const OutputPaths& paths) const = 0;
};

// A view of one crop, as a device::Batch has it, on the CPU.
at::Tensor render_window(const image::Image& picture, const image::Geometry& window,
                         const image::Reading& reading);

// uint8 [height, width] on the CPU: such a map's levels on the fixed scale of heat maps.
at::Tensor heat_levels(const at::Tensor& map, int height, int width);

// Makes what is wanted of an image, perhaps on one of several threads at once. It returns what is
// left to do with that in the images' order, on the calling thread. It may throw BrokenImage.
using Interpret = std::function<std::function<void()>(const DenseImage&)>;

// Deals the images out to the ranks in turn. The loader's workers decode them ahead, and a GPU
// takes windows of equal size in batches. After each turn, every rank calls any `after_round`.
// Throws Interrupted on a stop signal.
void for_each_dense(const Extractor& extractor, const DenseReader& head,
                    const dataset::ImageSet& images, const Interpret& interpret,
                    const std::function<void()>& after_round = {},
                    const std::string& activity = "predicting for");

}  // namespace swav::eval
