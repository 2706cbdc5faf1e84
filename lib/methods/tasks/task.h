#pragma once

#include "eval/dense.h"
#include "image/geotiff.h"
#include "methods/method.h"

// What the tasks share whose answers are more than one class an image.
namespace swav::methods {

// Where a dense head puts what it makes of one image. Without a folder it writes nothing.
struct Outlet {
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

class TaskHead : public model::Head {
 public:
  // `names` are its classes or columns.
  TaskHead(std::string task, std::vector<std::string> names)
      : Head({.classes = std::move(names)}), task_(std::move(task)) {}

  // Whether that task made the weights.
  static bool is_of(std::string_view task, const model::Weights& weights);

  at::Tensor embed(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return model::unit_length(features);
  }
  at::Tensor scores(const at::Tensor& features, model::Pass& /*pass*/) const override {
    return features;
  }
  formats::Metadata metadata() const override;

  // For a held-out set with this head's classes. Throws InputError.
  virtual std::unique_ptr<eval::Evaluator> evaluator(const Examples& examples) const = 0;

 private:
  std::string task_;
};

// The head of a task that answers for places in an image.
class DenseHead : public TaskHead, public eval::DenseModel {
 public:
  using TaskHead::TaskHead;

  bool is_dense() const override { return true; }

  // The files that it writes for an image, by their paths from the outlet's folder.
  virtual std::vector<std::string> files_for(const Outlet& outlet) const {
    return {outlet.name("overlays", ".jpg")};
  }

  // The file for the JSON of all its predictions, if they have any.
  virtual std::string list_file() const { return {}; }

  // What it says of an image. Several threads may call it at once.
  virtual model::Prediction predict_dense(const model::Model& model, const eval::DenseImage& image,
                                          const Outlet& outlet) const = 0;
};

// An evaluator that is a function of its images.
std::unique_ptr<eval::Evaluator> make_evaluator(
    dataset::ImageSet images,
    std::function<eval::Metrics(const eval::Extractor&, const dataset::ImageSet&)> score);

struct ValidationOptions {
  std::optional<fs::path> images;
  std::optional<fs::path> targets;
  config::Duration every = config::epochs(1);
  std::string metric;

  // The first of `metrics` is the default. A dense task has targets apart from its images.
  void read(config::Section section, const std::vector<std::string>& metrics, bool is_dense);

  // Gives the run its Validation, if there are such images.
  void set_up(const TaskHead& head, const Context& context, bool is_lower_better = false) const;
};

// For a dense task: the images without their answers, and the one group of crops. Both throw
// InputError.
dataset::ImageSet open_whole_images(const Examples& examples);
const image::CropGroup& only_group(const Context& context);

// Makes validation and every command show the model all of an image.
void see_whole_images(model::Model& model);

// This rank's part of a mean over the global batch, such that the mean over the ranks is that.
at::Tensor global_mean(const at::Tensor& own_sum, const at::Tensor& own_count,
                       const dist::Group& ranks);

// A task with dataset::Values. The first gives [images, crops, names] for all of a batch's crops.
at::Tensor values_of(const device::Batch& batch);

// On the CPU of every rank, float64 [readable images, names].
struct Scored {
  at::Tensor scores;
  at::Tensor truth;
};
Scored score_values(const eval::Extractor& extractor, const dataset::ImageSet& images);

}  // namespace swav::methods
