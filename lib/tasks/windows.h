#pragma once

#include "tasks/task.h"

// What the heads share that see an image at the scale of their training crops, whatever its size.
namespace swav::tasks {

// A part of one axis that goes through the model, and the part of that whose predictions are kept.
struct Span {
  int start;
  int length;
  int kept_start;
  int kept_end;
};

// The rows and the columns of each window. Those of a large image overlap.
std::vector<std::array<Span, 2>> cut_windows(const image::DenseView& view,
                                             const image::Image& image);

// The same windows, each at the size at which the model sees it.
std::vector<image::Geometry> window_geometries(const image::DenseView& view,
                                               const image::Image& image);

// The keys of `method` that say which parts of an image are seen, and how large.
struct FramingOptions {
  double object_crops = 0;
  std::vector<int64_t> view;

  void read(config::Section section);

  // By default it has the scale of the run's crops, for images with these sorted `areas`. This also
  // makes the model read whole images, though it trains on tiles.
  image::DenseView choose_view(const Context& context, std::span<const int64_t> areas) const;
};

// The view in which the maps lie as in training.
image::DenseView fitted_to(const model::Backbone& backbone, image::DenseView view);

void store_view(const image::DenseView& view, formats::Metadata& metadata);

// Scaled by any --image-size. Nothing if the weights have none.
std::optional<image::DenseView> stored_view(const weights::Weights& weights,
                                            const model::Model& model);

// Crops of a part of an image, at the scale of seeing it whole at `side`, and their size.
void propose_parts(config::Builder& config, const InitInputs& inputs, int side);
int part_size(const InitInputs& inputs, int side);

// If objects are rare, that share of the crops goes to them, and the crops vary more in shape.
void propose_object_crops(config::Builder& config, const InitInputs& inputs, double share);

}  // namespace swav::tasks
