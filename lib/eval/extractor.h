#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataset/image_set.h"
#include "device/hardware.h"
#include "distributed/world.h"
#include "eval/knn.h"
#include "model/model.h"

namespace swav::eval {

// This rank's part of one batch of an in-order pass. It may be empty.
struct FeatureBatch {
  at::Tensor features;          // float32 [images, features], on the device
  std::vector<int64_t> images;  // their indices; broken ones are left out

  // Copies `batch` into the rows that follow this one's images, which `features` must have.
  void append(const FeatureBatch& batch);

  // The features, with their images' labels in `set`.
  Labelled labelled(const dataset::ImageSet& set) const;
};

using UseBatch = std::function<void(const FeatureBatch&)>;

// A model in evaluation mode, which changes nothing in it.
struct Extractor {
  const model::Model& model;
  const device::Hardware& hardware;
  const dist::World& world;
  int64_t batch_size;  // on each rank
  bool shows_progress = false;
  bool names_broken = true;     // from whichever rank meets one
  int64_t* left_out = nullptr;  // counts those that this rank meets
  // Whether nn::Pass::mixed() replaces the hardware's type. `checked` is for pooled features
  // alone, where a sample shows that it keeps them.
  enum class Bfloat16 { off, checked, on } bfloat16 = Bfloat16::off;
  // In place of the pooled features: `columns` numbers for each image of the views.
  std::function<at::Tensor(const at::Tensor&, nn::Pass&)> summarise;
  std::optional<int64_t> columns;
  std::optional<image::View> view;  // in place of the model's
  std::string activity = "embedding";
  // Stands in for for_each_batch() where the model's own view and pooled features are wanted.
  void (*replay)(Extractor, const dataset::ImageSet&, const UseBatch&) = nullptr;

  int64_t width() const { return columns.value_or(model.backbone->features()); }

  // The same, at the hardware's precision whatever the images. A head's predictions need that.
  Extractor with_fixed_precision() const;

  // The same, with `checked` decided for these images. All ranks call it.
  Extractor with_precision_for(const dataset::ImageSet& images) const;

  // The same, with the features that the model's head scores.
  Extractor for_head() const;

  // Deals the images out in order, a batch a rank at a time, and calls `use` equally often on every
  // rank, so it may make collective calls. Throws Interrupted on a stop signal, and Outage if
  // images that it has read vanish.
  void for_each_batch(const dataset::ImageSet& images, const UseBatch& use) const;

  // Counts and names them, as the fields above ask.
  void leave_out(std::span<const dataset::Broken> broken, const dataset::ImageSet& images) const;

  // All of this rank's batches, joined.
  FeatureBatch all(const dataset::ImageSet& images) const;

  // Gives rank 0 the features of every readable image, in order and a few at a time, on the CPU.
  // `use` never gets an empty batch. Throws InputError if no image is readable, unless that may be.
  void stream_to_lead(const dataset::ImageSet& images, const UseBatch& use,
                      bool may_be_none = false) const;

  // The same, joined. It is empty on the other ranks.
  FeatureBatch collect_on_lead(const dataset::ImageSet& images) const;
};

// The batch that suits the model and the device, outside training.
int64_t inference_batch(const model::Model& model, at::Device device, std::optional<int> size = {});

}  // namespace swav::eval
