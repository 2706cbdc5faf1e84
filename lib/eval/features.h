#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "dataset/image_set.h"
#include "device/hardware.h"
#include "distributed/world.h"
#include "eval/knn.h"
#include "loader/layout.h"
#include "loader/loader.h"
#include "model/encoder.h"

namespace swav::eval {

// The view that a model trained on crops of `size` is judged on: the usual 224 of 256, but all of a
// small picture, which has no margin to spare.
image::CenterCrop evaluation_view(int size);

// This rank's part of one batch of an in-order pass. It may be empty.
struct FeatureBatch {
  at::Tensor features;          // float32 [images, features], on the device
  std::vector<int64_t> images;  // their indices; broken ones are left out
  std::vector<dataset::Broken> broken;

  // Copies `batch` into the rows that follow this one's images, which `features` must have.
  void append(const FeatureBatch& batch);

  // The features, with their images' labels in `set`.
  Labelled labelled(const dataset::ImageSet& set) const;
};

// Warns "<consequence> <name>: <reason>" of each, from whichever rank met it.
void name_broken(std::span<const dataset::Broken> broken, const dataset::ImageSet& set,
                 std::string_view consequence);

// A backbone in evaluation mode, which changes nothing in it.
struct Extractor {
  const model::Encoder& encoder;
  const device::Hardware& hardware;
  const dist::World& world;
  image::CenterCrop view;
  int64_t batch_size;                     // on each rank
  std::function<void(int64_t)> progress;  // if set, hears how many images all ranks have done

  // Deals the images out in order, a batch a rank at a time, and calls `use` equally often on every
  // rank, so it may make collective calls. Throws Interrupted on a stop signal.
  void for_each_batch(const dataset::ImageSet& images,
                      const std::function<void(const FeatureBatch&)>& use) const;

  // All of this rank's batches, joined.
  FeatureBatch all(const dataset::ImageSet& images) const;
};

}  // namespace swav::eval
