#pragma once

#include "config/builder.h"
#include "dataset/survey.h"
#include "methods/registry.h"

namespace swav::tasks {

using eval::LabelledImages;
using methods::Builder;
using methods::Context;
using methods::Step;

// What `init` finds in a task's annotations.
struct AnnotationSurvey {
  int64_t images = 0;  // that have any
  // Whether objects take up so little of the images that most crops would show none.
  bool are_objects_rare = false;
  // Sorted: each object's side as a share of its image's, and its long side over its short one. The
  // side of an object in a mask is its thickness.
  std::vector<double> object_sides;
  std::vector<double> object_ratios;
  // In the same shares, the length that a quarter of some class's boxes reach.
  double long_boxes = 0;
  std::optional<fs::path> class_table;  // that lies beside the masks

  static double quantile(const std::vector<double>& sorted, double share) {
    return sorted.at(static_cast<size_t>(share * (sorted.size() - 1)));
  }
};

// What `init` fits a task's config to.
struct InitInputs {
  double side;  // of a square with their median area
  const AnnotationSurvey& annotations;
  bool has_gpu;
  bool is_pretrained;
  int patch_size;             // of the pretrained weights; 1 without any patches
  bool has_batch_statistics;  // those weights
  std::string head;           // the value of method.head
  bool may_see_whole;         // Neither tiles nor the user's own crops rule out whole images.

  int in_patches(int size) const { return std::max(size / patch_size, 1) * patch_size; }
};

// The sides at which a dense task's model may see a whole image: as large as there is time for.
struct SideRange {
  double least;
  double most;
  double images = 5000;                      // the whole ones that there must be time for
  std::optional<double> images_at_own_size;  // in place of those, unless the side enlarges them
};

// All that the program knows of a task. Each task's file registers one.
struct Task {
  std::string name;                // for `init --task`
  std::vector<std::string> heads;  // its values of method.head, the usual one first
  bool is_dense = false;           // Its labels are masks or boxes, and its head takes the maps.

  // Reads its options, given method.head. The builder has its data and its loss. Null for a task
  // whose head `fit` makes, which no config names.
  Builder (*read)(config::Section section, std::string_view head);

  // Attaches the head that the weights hold, which predicts, draws and scores.
  model::HeadRecogniser recognise;

  // The keys of `model` that a config implies. Only those that the backbone has are set.
  model::KeyValues (*implied_keys)(const config::Node& config) = nullptr;

  // The rest is for `init`.

  AnnotationSurvey (*survey)(const config::Builder& config, const LabelledImages& data) = nullptr;

  // For a dense task.
  SideRange (*sides)(const InitInputs& inputs) = nullptr;

  // Proposes its crops and its own keys, for a dense task's side or any other's crop size.
  void (*propose)(config::Builder& config, const InitInputs& inputs, int side) = nullptr;

  // The multiple of the usual learning rate that suits it.
  double (*lr_factor)(const InitInputs& inputs) = nullptr;
};

constexpr const char* default_head = "linear";

inline const std::vector<Task>& all() { return Registry<Task>::all(); }

// Those that `init --task` takes.
std::vector<std::string> trained_names();

// A HeadRecogniser for every task's head, and else for a projection head.
void recognise_head(const weights::Weights& weights, model::Model& model);

// With the keys of `model` that its task implies, where it sets none.
config::Node with_implied_keys(config::Node config);

// What the tasks share.

// The builder of a method that is constructed from its options and the context. `open` gives all
// the labelled images.
template <typename M, typename Options, typename Open>
Builder task_builder(const Options& options, std::vector<std::string> head_modules,
                     const Open& open) {
  Builder found = methods::builder<M>(options);
  found.head_modules = std::move(head_modules);
  found.open = [open](const LabelledImages& data, double share, uint64_t /*seed*/) {
    const dataset::ImageSet images = open(data);
    return dataset::sample(images, std::max<int64_t>(std::llround(share * images.size()), 1));
  };
  return found;
}

// For a dense task. Annotations are paired with whole images, and those are what is scored. Only
// training cuts them into the tiles of `data`, and it keeps every one, since an object may be a
// speck in an empty tile.
dataset::ImageSet open_whole_images(const LabelledImages& data);
dataset::ImageSet cut_for_training(const dataset::ImageSet& annotated, const LabelledImages& data);

// Throws InputError unless there is just one.
const image::CropGroup& only_group(const Context& context);

// Makes validation and every command show the model all of an image.
void see_whole_images(model::Model& model);

// This rank's part of a mean over the global batch, such that the mean over the ranks is that.
at::Tensor global_mean(const at::Tensor& own_sum, const at::Tensor& own_count,
                       const dist::Group& ranks);

// Crops of any part of an image from `least_scale` up, stretched to a square.
void propose_stretched_crops(config::Builder& config, int size, double least_scale,
                             double most_ratio);

// The nearest multiple of 32 pixels, which is a cell of a backbone's last map.
inline int in_cells(double side) {
  return std::max(static_cast<int>(std::lround(side / 32)), 1) * 32;
}

}  // namespace swav::tasks
